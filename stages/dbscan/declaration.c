/* What `cluster` with DBSCAN takes, gives and costs. */
#include "workflows/model/declaration.h"

#include <math.h>

static void estimate(const struct settings *settings, const struct profile *const *inputs,
                     struct estimate *estimate)
{
    struct profile data = profile_with_labels(inputs[0], inputs[1]);
    double rows = (double)data.rows, columns = (double)data.columns;
    estimate->serial = 0.02 + 1e-8 * rows;
    estimate->parallel = 1e-7 * rows * columns;
    estimate->memory = (int64_t)(48e6 + rows * (18 * columns + 40));
    estimate->outputs[0] = (struct profile){.kind = data.kind, .rows = data.rows, .columns = 1};
    (void)settings;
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
             .help = "The greatest distance between neighbours, in the data's units."},
            {"min_points", PARAMETER_INTEGER, "5", .minimum = 1, .maximum = INFINITY,
             .help = "The neighbours that make a point a core point, counting itself."},
            PARAMETER_LABEL,
            {0},
        },
    .metrics = (const char *const[]){"clusters", "core", "noise", "ari", NULL},
    .estimate = estimate,
};
