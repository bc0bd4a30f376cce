/* Declares `split`. */
#include "stages/data/deal.h"
#include "workflows/model/declaration.h"

#include <math.h>

#define GAP_SURVIVORS 0.6 /* about this share of the test pixels lies beyond the gap */

static const struct port inputs[] = {
    {.name = "data", .help = "The table, points or image to split."},
    {.name = "labels",
     .kind = PORT_LABELS,
     .optional = true,
     .help = "Its classes, if they are in another file."},
    {0},
};

static const struct port outputs[] = {
    {.name = "train", .file = "train.h5", .help = "The rows for training."},
    {.name = "test", .file = "test.h5", .help = "The rows for testing."},
    {0},
};

static const struct parameter parameters[] = {
    {.name = "fraction",
     .type = PARAMETER_NUMBER,
     .fallback = "0.7",
     .maximum = 1,
     .exclusive = true,
     .help = "The share of each class that is for training."},
    {.name = "by",
     .type = PARAMETER_CHOICE,
     .choices = (const char *const[]){"blocks", "random", NULL},
     .help = "What is dealt out: square blocks (the default for an image) or single rows."},
    {.name = "gap",
     .type = PARAMETER_INTEGER,
     .fallback = G_STRINGIFY(DEAL_DEFAULT_GAP),
     .maximum = 10000,
     .help = "With blocks, test pixels this near to a training pixel are dropped."},
    {.name = "seed",
     .type = PARAMETER_INTEGER,
     .fallback = "0",
     .maximum = INFINITY,
     .help = "Another seed gives another split."},
    PARAMETER_LABEL,
    {0},
};

static const char *const metrics[] = {"train_rows", "test_rows", "dropped", "left_out", NULL};

static int64_t part_of(int64_t count, double share)
{
    return (int64_t)ceil((double)count * share);
}

static struct profile predict_side(struct profile side, double share)
{
    side.labelled = part_of(side.labelled, share);
    side.largest_class = part_of(side.largest_class, share);
    if (side.kind == DATA_IMAGE)
        return side;
    side.rows = part_of(side.rows, share);
    for (int i = 0; i < side.scales; i++)
        side.neighbours[i] = 1 + (side.neighbours[i] - 1) * share;
    return side;
}

static void estimate_split(const struct settings *settings, const struct profile *const *profiles,
                           struct estimate *estimate)
{
    struct profile data = profile_with_labels(profiles[0], profiles[1]);
    bool image = data.kind == DATA_IMAGE;
    bool gap = image && g_strcmp0(settings_text(settings, "by"), "random") != 0 &&
               settings_integer(settings, "gap") > 0;
    double fraction = settings_number(settings, "fraction");
    estimate->serial = 0.02 + (double)data.rows * (40e-9 + (double)data.columns * (image ? 8e-9 : 6e-9));
    estimate->memory = (INT64_C(56) << 20) + 10 * data.rows + 100 * data.classes + 24 * data.columns;
    estimate->memory_per_core = INT64_C(1) << 19;
    estimate->outputs[0] = predict_side(data, fraction);
    estimate->outputs[1] = predict_side(data, (1 - fraction) * (gap ? GAP_SURVIVORS : 1));
}

const struct declaration split_declaration = {
    .name = "split",
    .version = 1,
    .help = "Splits a dataset into training and test rows, class by class.",
    .inputs = inputs,
    .outputs = outputs,
    .parameters = parameters,
    .metrics = metrics,
    .estimate = estimate_split,
};
