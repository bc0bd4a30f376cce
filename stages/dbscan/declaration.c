/* What `cluster` with DBSCAN takes, gives and costs. */
#include "workflows/model/declaration.h"
#include "stages/dbscan/geometry.h"
#include "stages/dbscan/tree.h"
#include "stages/dbscan/validity.h"

/* The process itself, and each thread's buffers for reading and for testing crowded cells. */
#define BASE_BYTES (INT64_C(44) << 20)
#define THREAD_BYTES (INT64_C(4) << 20)

/* The times below, in nanoseconds for each row, are fitted to measured runs. Searches stop early where
 * neighbours abound, so most of their cost falls away once there are many times min_points. */
static double grid_nanoseconds(double neighbours, double min_points)
{
    return 45 + (180 + 0.7 * fmin(neighbours, min_points)) / (1 + neighbours / (4 * min_points));
}

/* How well the tree prunes shows in how fast the neighbours multiply beyond the size of a leaf. */
static double tree_nanoseconds(const struct profile *data, double eps, double neighbours, double min_points)
{
    int scale = 0;
    while (scale + 1 < data->scales && data->neighbours[scale] < TREE_LEAF)
        scale++;
    double candidates = profile_neighbours(data, 1.5 * fmin(data->radius[scale], 3 * eps));
    double columns = (double)data->columns, tried = candidates + fmin(neighbours, min_points);
    return 150 + 15 * columns + 1.9 * sqrt(columns) * tried / (1 + neighbours / (16 * min_points));
}

/* The peak comes while both the values and the index's copy of them are held. */
static int64_t bytes_a_row(int64_t columns)
{
    return columns <= SPACE_AXES ? 72 : 17 * columns + 14;
}

static void estimate(const struct settings *settings, const struct profile *const *inputs,
                     struct estimate *estimate)
{
    struct profile data = profile_with_labels(inputs[0], inputs[1]);
    double eps = settings_number(settings, "eps"), rows = (double)data.rows;
    double min_points = fmax(settings_number(settings, "min_points"), 1);
    double neighbours = profile_neighbours(&data, eps);
    double nanoseconds = data.columns <= SPACE_AXES ? grid_nanoseconds(neighbours, min_points)
                                                    : tree_nanoseconds(&data, eps, neighbours, min_points);
    estimate->serial = 0.015 + 1e-9 * (3 * rows + 10 * (double)data.labelled);
    estimate->parallel = 1e-9 * nanoseconds * rows;
    estimate->memory = BASE_BYTES + (data.rows + TREE_LEAF) * bytes_a_row(data.columns);
    estimate->memory_per_core = THREAD_BYTES;
    estimate->outputs[0] =
        (struct profile){.kind = data.kind, .rows = data.rows, .columns = 1, .labelled = data.rows};
}

const struct declaration dbscan_declaration = {
    .name = "cluster",
    .method = "dbscan",
    .version = 1,
    .help = "Finds clusters of any shape where the rows lie densely, and marks the rest as noise.",
    .inputs =
        (const struct port[]){
            {"data", PORT_DATA, .help = "The points, table or image."},
            {"labels", PORT_LABELS, .optional = true, .help = "True classes, to compare the clusters with."},
            {0},
        },
    .outputs =
        (const struct port[]){
            {"labels", PORT_LABELS, .file = "labels.h5",
             .help = "Each row's cluster in /labels (noise is -1), and in /core whether it is a core point."},
            {0},
        },
    .parameters =
        (const struct parameter[]){
            {"eps", PARAMETER_NUMBER, .required = true, .minimum = 0, .maximum = INFINITY, .exclusive = true,
             .sharing = SHARING_OUTER,
             .help = "The greatest distance between neighbours, in the data's units."},
            {"min_points", PARAMETER_INTEGER, "5", .minimum = 1, .maximum = INFINITY,
             .sharing = SHARING_INNER,
             .help = "The neighbours that make a point a core point, counting itself."},
            {"dbcv_sample", PARAMETER_INTEGER, .minimum = 4, .maximum = VALIDITY_MAX_ROWS,
             .help = "The rows on which dbcv is measured. Unset, that is done only where `best` names it."},
            PARAMETER_LABEL,
            {0},
        },
    .metrics = (const char *const[]){"clusters", "core", "noise", "ari", "dbcv", NULL},
    .on_request = {"dbcv", "dbcv_sample", "4096"},
    .estimate = estimate,
};
