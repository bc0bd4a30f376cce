/* What `cluster` with DBSCAN takes, gives and costs. */
#include "workflows/model/declaration.h"
#include "stages/dbscan/resident.h"
#include "stages/dbscan/tree.h"
#include "stages/dbscan/validity.h"

/* The process itself, and each thread's buffers for reading and for testing crowded cells. */
#define BASE_BYTES (INT64_C(44) << 20)
#define THREAD_BYTES (INT64_C(4) << 20)

#define GPU_BASE_BYTES (INT64_C(1) << 30)
#define START_SECONDS 0.012

/* The times below, in nanoseconds for each row, are fitted to measured runs. Searches stop early where
 * neighbours abound, so most of their cost falls away once there are many times min_points. */
static double grid_nanoseconds(double columns, double neighbours, double min_points)
{
    double search = columns * columns * (13.6 + 0.35 * sqrt(fmin(neighbours, min_points)));
    return 60 + search / (1 + neighbours / (10 * min_points));
}

/* How well the tree prunes shows in how fast the neighbours multiply beyond the size of a leaf. */
static double tree_nanoseconds(const struct profile *data, double eps, double neighbours, double min_points)
{
    int scale = 0;
    while (scale + 1 < data->scales && data->neighbours[scale] < TREE_LEAF)
        scale++;
    double candidates = profile_neighbours(data, 2.34 * fmin(data->radius[scale], 1.25 * eps));
    double columns = (double)data->columns, tried = candidates + 1.9 * fmin(neighbours, min_points);
    return 210 + 15 * columns + 0.076 * pow(columns, 0.87) * tried / (1 + neighbours / (2.8 * min_points));
}

static void estimate_time(const struct settings *settings, const struct profile *data, double sample,
                          struct estimate *estimate)
{
    double eps = settings_number(settings, "eps"), rows = (double)data->rows, columns = (double)data->columns;
    double min_points = fmax(settings_number(settings, "min_points"), 1);
    double neighbours = profile_neighbours(data, eps);
    bool gridded = data->columns <= SPACE_AXES;
    double work = 1e-9 * rows *
                  (gridded ? grid_nanoseconds(columns, neighbours, min_points)
                           : tree_nanoseconds(data, eps, neighbours, min_points));
    double reading = 5e-9 * rows * columns, writing = 4e-9 * rows;
    double metrics = 1e-9 * (10 * (double)data->labelled + sample * sample * (1.5 + 0.12 * columns));
    double all = START_SECONDS + work + metrics;
    estimate->serial = START_SECONDS + writing + metrics;
    estimate->parallel = work - writing;
    estimate->shared_by_launch = (START_SECONDS + reading) / all;
    estimate->shared_by_outer = 0.6 * (work - reading - writing) / all;
    /* Not measured: the driver's start, the copies at 10 GB/s, and the kernels at a fortieth of a core's
     * time. */
    if (gridded)
        estimate->gpu_seconds =
            0.6 + estimate->serial + reading / 4 + rows * (8 * columns + 6) / 1e10 + work / 40;
}

/* A lone task's peak comes while both the values and the index's copy of them are held. Members that share a
 * launch hold these, the counts, the labels and the means to compare them with classes, all at once. */
static void estimate_memory(const struct profile *data, int64_t sample, struct estimate *estimate)
{
    int64_t columns = data->columns,
            a_row = columns <= SPACE_AXES ? MAX(8 * columns + 48, 66) : 17 * columns + 14;
    estimate->memory = BASE_BYTES + (data->rows + TREE_LEAF) * a_row + sample * VALIDITY_BYTES_A_ROW(columns);
    estimate->memory_per_core = THREAD_BYTES;
    estimate->memory_to_share = data->rows * (data->labelled ? 24 : 20) + 24 * data->labelled;
    if (columns <= SPACE_AXES)
        estimate->gpu_memory = GPU_BASE_BYTES + data->rows * RESIDENT_BYTES_A_ROW;
}

static void estimate(const struct settings *settings, const struct profile *const *inputs,
                     struct estimate *estimate)
{
    struct profile data = profile_with_labels(inputs[0], inputs[1]);
    int64_t sample = MIN(settings_integer(settings, "dbcv_sample"), data.rows);
    estimate_time(settings, &data, (double)sample, estimate);
    estimate_memory(&data, sample, estimate);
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
