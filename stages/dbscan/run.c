/* The `cluster` stage with DBSCAN: from a dataset to labels.h5 and the metrics. */
#include "stages/compute/pages.h"
#include "stages/dbscan/agreement.h"
#include "stages/dbscan/dbscan.h"
#include "stages/runner.h"
#include "workflows/model/units.h"

#include <math.h>

SCOPED_DEFINE(dbscan_index, dbscan_index_free)

enum { INPUT_DATA, INPUT_LABELS };

static bool fail_for_memory(const struct job *job, GError **error)
{
    return error_fail(error, "%s: not enough memory to cluster it; give the stage more, or a larger module",
                      job->inputs[INPUT_DATA].path);
}

/* The index has its own copy of the values, so theirs is free again before the clustering starts. */
static struct dbscan_index *read_index(const struct job *job, struct dataset *data, bool *valid,
                                       GError **error)
{
    const struct dataset_header *header = dataset_header(data);
    g_autofree double *values = pages_allocate(header->rows, (size_t)header->columns * sizeof *values);
    if (values && !dataset_read_doubles(data, 0, header->rows, values, valid, error))
        return NULL;
    struct cloud cloud = {header->rows, header->columns, values, valid};
    double eps = settings_number(&job->settings, "eps");
    struct dbscan_index *index = values ? dbscan_index_build(job->device, &cloud, eps) : NULL;
    if (!index)
        fail_for_memory(job, error);
    return index;
}

static bool cluster(const struct job *job, struct dataset *data, bool *valid, struct clustering *clustering,
                    GError **error)
{
    scoped(dbscan_index) *index = read_index(job, data, valid, error);
    if (!index)
        return false;
    if (!dbscan_cluster(index, settings_integer(&job->settings, "min_points"), simd_level(), clustering))
        return fail_for_memory(job, error);
    json_object_set_new(job->metrics, "clusters", json_integer(clustering->clusters));
    json_object_set_new(job->metrics, "core", json_integer(clustering->core_points));
    json_object_set_new(job->metrics, "noise", json_integer(clustering->noise_points));
    return true;
}

static bool compare_with_truth(const struct job *job, struct dataset *data, const bool *valid,
                               const int32_t *labels, GError **error)
{
    int64_t rows = dataset_header(data)->rows;
    g_autofree int32_t *classes = pages_allocate(rows, sizeof *classes);
    if (!classes)
        return fail_for_memory(job, error);
    if (!dataset_read_labels(data, 0, rows, classes, error))
        return false;
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++)
        classes[row] = valid[row] ? classes[row] : DATASET_UNLABELLED;
    double index;
    if (!agreement_rand_index(job->device, labels, classes, DATASET_UNLABELLED, rows, &index))
        return fail_for_memory(job, error);
    if (!isnan(index))
        json_object_set_new(job->metrics, "ari", json_real(index));
    return true;
}

static bool write_labels(const struct job *job, struct dataset *data, const struct clustering *clustering,
                         GError **error)
{
    int64_t rows = dataset_header(data)->rows;
    scoped(writer) *writer = writer_create(job->settings.declaration->outputs[0].file, data, error);
    return writer && writer_put_labels(writer, "labels", 0, rows, clustering->labels, error) &&
           writer_put_flags(writer, "core", 0, rows, clustering->core, error) && writer_finish(writer, error);
}

bool dbscan_run(const struct job *job, GError **error)
{
    scoped(dataset) *data = dataset_open(&job->inputs[INPUT_DATA], &job->inputs[INPUT_LABELS], error);
    if (!data)
        return false;
    const struct dataset_header *header = dataset_header(data);
    if (header->rows > DBSCAN_MAX_ROWS)
        return error_fail(error, "%s: has %s rows, and DBSCAN takes at most %s; cluster it in tiles",
                          job->inputs[INPUT_DATA].path, units_count(header->rows).text,
                          units_count(DBSCAN_MAX_ROWS).text);
    g_autofree bool *valid = pages_allocate(header->rows, sizeof *valid);
    g_autofree bool *core = pages_allocate(header->rows, sizeof *core);
    g_autofree int32_t *labels = pages_allocate(header->rows, sizeof *labels);
    if (!valid || !core || !labels)
        return fail_for_memory(job, error);
    struct clustering clustering = {.labels = labels, .core = core};
    return cluster(job, data, valid, &clustering, error) &&
           (!header->labelled || compare_with_truth(job, data, valid, labels, error)) &&
           write_labels(job, data, &clustering, error);
}
