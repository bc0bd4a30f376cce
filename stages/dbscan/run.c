/* The `cluster` stage with DBSCAN: from a dataset to each member's labels.h5 and metrics. The members of a
 * launch share the values, and those with one eps also the index and the counts of neighbours. */
#include "stages/compute/pages.h"
#include "stages/dbscan/agreement.h"
#include "stages/dbscan/validity.h"
#include "stages/runner.h"
#include "workflows/model/units.h"

#include <math.h>

enum { INPUT_DATA, INPUT_LABELS };

struct work {
    struct dataset *data;
    int64_t rows;
    double *values;
    bool *valid;
    int32_t *classes; /* read on first use */
    struct validity_sample sample;
    const struct device *device;
    struct dbscan *dbscan;
    struct clustering clustering;
};

static void work_free(struct work *work)
{
    dbscan_free(work->dbscan);
    dataset_close(work->data);
    validity_clear(&work->sample);
    free(work->values);
    free(work->valid);
    free(work->classes);
    free(work->clustering.labels);
    free(work->clustering.core);
    g_free(work);
}
SCOPED_DEFINE(work, work_free)

static bool fail_for_memory(const struct job *job, GError **error)
{
    return error_fail(error, "%s: not enough memory to cluster it; give the stage more, or a larger module",
                      job->inputs[INPUT_DATA].path);
}

static bool read_values(const struct job *job, struct work *work, GError **error)
{
    if (!(work->data = dataset_open(&job->inputs[INPUT_DATA], &job->inputs[INPUT_LABELS], error)))
        return false;
    const struct dataset_header *header = dataset_header(work->data);
    int64_t rows = work->rows = header->rows;
    if (rows > DBSCAN_MAX_ROWS)
        return error_fail(error, "%s: has %s rows, and DBSCAN takes at most %s; cluster it in tiles",
                          job->inputs[INPUT_DATA].path, units_count(rows).text,
                          units_count(DBSCAN_MAX_ROWS).text);
    work->values = pages_allocate(rows, (size_t)header->columns * sizeof *work->values);
    work->valid = pages_allocate(rows, sizeof *work->valid);
    work->clustering.labels = pages_allocate(rows, sizeof *work->clustering.labels);
    work->clustering.core = pages_allocate(rows, sizeof *work->clustering.core);
    if (!work->values || !work->valid || !work->clustering.labels || !work->clustering.core)
        return fail_for_memory(job, error);
    return dataset_read_doubles(work->data, 0, rows, work->values, work->valid, error);
}

static bool prepare(const struct job *first, struct work *work, GError **error)
{
    struct cloud cloud = {work->rows, dataset_header(work->data)->columns, work->values, work->valid};
    double largest_eps = settings_number(&first[first->sharing_call - 1].settings, "eps");
    double least_eps = settings_number(&first->settings, "eps");
    work->device =
        job_has_gpu() && dbscan_suits_device(&cloud, least_eps) && dbscan_suits_device(&cloud, largest_eps)
            ? job_device(dbscan_agrees_with_cpu)
            : &device_cpu;
    work->dbscan = dbscan_new(&(struct dbscan_setup){work->device, simd_level(), first->checkpoint}, &cloud);
    int64_t sample = settings_integer(&first->settings, "dbcv_sample");
    return (work->dbscan && (!sample || validity_draw(&work->sample, &cloud, sample))) ||
           fail_for_memory(first, error);
}

static void put_finite(const struct job *job, const char *metric, double value)
{
    if (isfinite(value))
        json_object_set_new(job->metrics, metric, json_real(value));
}

static bool read_classes(const struct job *job, struct work *work, GError **error)
{
    g_autofree int32_t *classes = pages_allocate(work->rows, sizeof *classes);
    if (!classes)
        return fail_for_memory(job, error);
    if (!dataset_read_labels(work->data, 0, work->rows, classes, error))
        return false;
#pragma omp parallel for
    for (int64_t row = 0; row < work->rows; row++)
        classes[row] = work->valid[row] ? classes[row] : DATASET_UNLABELLED;
    work->classes = g_steal_pointer(&classes);
    return true;
}

static bool measure(const struct job *job, struct work *work, GError **error)
{
    const struct clustering *clustering = &work->clustering;
    double ari = NAN, dbcv = NAN;
    if (dataset_header(work->data)->labelled && !work->classes && !read_classes(job, work, error))
        return false;
    if ((work->classes &&
         !agreement_rand_index(clustering->labels, work->classes, DATASET_UNLABELLED, work->rows, &ari)) ||
        (work->sample.count && !validity_index(&work->sample, clustering->labels, &dbcv)))
        return fail_for_memory(job, error);
    json_object_set_new(job->metrics, "clusters", json_integer(clustering->clusters));
    json_object_set_new(job->metrics, "core", json_integer(clustering->core_points));
    json_object_set_new(job->metrics, "noise", json_integer(clustering->noise_points));
    put_finite(job, "ari", ari);
    put_finite(job, "dbcv", dbcv);
    return true;
}

static bool write_labels(const struct job *job, const struct work *work, GError **error)
{
    g_autofree char *path = job_output(job, 0);
    scoped(writer) *writer = writer_create(path, work->data, error);
    return writer && writer_put_labels(writer, "labels", 0, work->rows, work->clustering.labels, error) &&
           writer_put_flags(writer, "core", 0, work->rows, work->clustering.core, error) &&
           writer_finish(writer, error);
}

/* What the last member has no more need of is freed early, which lowers a lone task's peak. */
static void run_member(const struct job *job, struct work *work, bool indexed)
{
    g_autoptr(GError) error = NULL;
    bool clustered = indexed && dbscan_cluster(work->dbscan, settings_integer(&job->settings, "min_points"),
                                               &work->clustering);
    if (job->sharing_call == 1)
        g_clear_pointer(&work->dbscan, dbscan_free);
    if ((clustered || fail_for_memory(job, &error)) && measure(job, work, &error))
        write_labels(job, work, &error);
    job_end(job, error);
}

static void run_one_eps(const struct job *first, struct work *work)
{
    size_t count = first->sharing_outer;
    g_autofree int64_t *min_points = g_new(int64_t, count);
    for (size_t i = 0; i < count; i++)
        min_points[i] = settings_integer(&first[i].settings, "min_points");
    bool indexed = dbscan_index(work->dbscan, settings_number(&first->settings, "eps"),
                                (struct thresholds){min_points, count});
    if (count == first->sharing_call && device_is_host(work->device))
        g_clear_pointer(&work->values, free);
    job_charge(first, count);
    for (size_t i = 0; i < count; i++)
        run_member(&first[i], work, indexed);
}

bool dbscan_run(const struct job *first, GError **error)
{
    scoped(work) *work = g_new0(struct work, 1);
    if (!read_values(first, work, error) || !prepare(first, work, error))
        return false;
    job_charge(first, first->sharing_call);
    for (size_t i = 0; i < first->sharing_call; i += first[i].sharing_outer)
        run_one_eps(&first[i], work);
    return true;
}
