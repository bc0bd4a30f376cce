/* The `infer` stage: classifies a dataset batch by batch, so that its size does not matter. */
#include "stages/compute/pages.h"
#include "stages/runner.h"
#include "stages/svm/footprint.h"
#include "stages/svm/match.h"
#include "stages/svm/trail.h"

#include <omp.h>

enum { INPUT_MODEL, INPUT_DATA, INPUT_LABELS };

struct inference {
    const struct job *job;
    struct dataset *data;
    struct classifier *model;
    struct svm_gpu *gpu; /* or NULL */
    struct svm_predictor *predictor;
    struct trail *trail;
    int64_t *sources;    /* of the model's columns */
    struct truth *truth; /* NULL without labels */
    struct writer *writer;

    /* One batch. */
    int64_t capacity;
    double *values;
    double *rearranged; /* NULL where the data's columns are the model's */
    bool *valid;
    const double **rows;
    int32_t *classes, *labels;
};

static void inference_clear(struct inference *inference)
{
    writer_free(inference->writer);
    g_clear_pointer(&inference->truth, truth_free);
    trail_free(inference->trail);
    svm_predictor_free(inference->predictor);
    svm_gpu_free(inference->gpu);
    g_clear_pointer(&inference->model, classifier_free);
    g_free(inference->sources);
    free(inference->values);
    free(inference->rearranged);
    free(inference->valid);
    free(inference->rows);
    free(inference->classes);
    free(inference->labels);
}

static bool fail_for_memory(const struct inference *inference, GError **error)
{
    return error_fail(error, "%s: not enough memory to apply this model; give the stage more",
                      inference->job->inputs[INPUT_MODEL].path);
}

static bool match(struct inference *inference, GError **error)
{
    const struct source *inputs = inference->job->inputs;
    const struct dataset_header *header = dataset_header(inference->data);
    inference->model = classifier_load(inputs[INPUT_MODEL].path, header, error);
    if (!inference->model)
        return false;
    inference->sources = match_columns(inference->model, header, error);
    if (inference->sources && header->labelled)
        inference->truth = truth_new(inference->model, header, error);
    if (inference->sources && (inference->truth || !header->labelled))
        return true;
    bool in_labels = inference->sources && inputs[INPUT_LABELS].path;
    g_prefix_error(error, "%s: ", inputs[in_labels ? INPUT_LABELS : INPUT_DATA].path);
    return false;
}

static struct svm_predictor *make_predictor(struct inference *inference)
{
    const struct svm_model *svm = &inference->model->svm;
    const struct device *cpu = &device_cpu;
    const struct device *device = svm->kernel.type == SVM_LINEAR ? cpu : job_device(svm_agrees_with_cpu);
    struct svm_samples vectors = {svm->starts[svm->classes], svm->kernel.columns, svm->classes, svm->vectors,
                                  NULL};
    if (!device_is_host(device) && !(inference->gpu = svm_gpu_new(device, &vectors, inference->capacity)))
        return NULL;
    return svm_predictor_new(
        &(struct svm_resources){.device = cpu, .level = simd_level(), .gpu = inference->gpu}, svm);
}

static bool allocate(struct inference *inference)
{
    const struct dataset_header *header = dataset_header(inference->data);
    const struct svm_model *svm = &inference->model->svm;
    int64_t columns = svm->kernel.columns;
    bool same = header->columns == columns;
    for (int64_t i = 0; same && i < columns; i++)
        same = inference->sources[i] == i;
    int64_t capacity =
        footprint_batch_rows(MAX(columns, header->columns), svm->classes, omp_get_max_threads());
    inference->capacity = capacity = MIN(capacity, header->rows);
    inference->predictor = make_predictor(inference);
    inference->trail = trail_new(inference->job->checkpoint);
    inference->values = pages_allocate(capacity * header->columns, sizeof(double));
    inference->rearranged = same ? NULL : pages_allocate(capacity * columns, sizeof(double));
    inference->valid = pages_allocate(capacity, sizeof(bool));
    inference->rows = pages_allocate(capacity, sizeof *inference->rows);
    inference->classes = pages_allocate(capacity, sizeof(int32_t));
    inference->labels = pages_allocate(capacity, sizeof(int32_t));
    return inference->predictor && inference->trail && inference->values && (same || inference->rearranged) &&
           inference->valid && inference->rows && inference->classes && inference->labels;
}

static const double *row_for_model(const struct inference *inference, int64_t index)
{
    const double *row = inference->values + index * dataset_header(inference->data)->columns;
    if (!inference->rearranged)
        return row;
    int64_t columns = inference->model->svm.kernel.columns;
    double *rearranged = inference->rearranged + index * columns;
    for (int64_t i = 0; i < columns; i++)
        rearranged[i] = inference->sources[i] < 0 ? 0 : row[inference->sources[i]];
    return rearranged;
}

static bool classify_batch(struct inference *inference, int64_t first, int64_t count, GError **error)
{
    int32_t *labels = inference->labels;
    if (!dataset_read_doubles(inference->data, first, count, inference->values, inference->valid, error) ||
        (inference->truth && !dataset_read_labels(inference->data, first, count, labels, error)))
        return false;
    int64_t valid_count = 0;
    for (int64_t i = 0; i < count; i++)
        if (inference->valid[i])
            inference->rows[valid_count++] = row_for_model(inference, i);
    if (!trail_predict(inference->trail, inference->predictor, inference->rows, valid_count,
                       inference->classes))
        return fail_for_memory(inference, error);
    const int32_t *category = inference->classes;
    for (int64_t i = 0; i < count; i++) {
        if (inference->valid[i] && inference->truth && labels[i] != DATASET_UNLABELLED)
            truth_add(inference->truth, labels[i], *category);
        labels[i] = inference->valid[i] ? inference->model->labels[*category++] : DATASET_UNLABELLED;
    }
    return writer_put_labels(inference->writer, "labels", first, count, labels, error);
}

static bool classify(struct inference *inference, GError **error)
{
    if (!allocate(inference))
        return fail_for_memory(inference, error);
    const char *path = inference->job->settings.declaration->outputs[0].file;
    inference->writer = writer_create(path, inference->data, error);
    if (!inference->writer || !writer_name_classes(inference->writer, inference->model->class_names, error))
        return false;
    int64_t rows = dataset_header(inference->data)->rows;
    for (int64_t first = 0; first < rows; first += inference->capacity)
        if (!classify_batch(inference, first, MIN(inference->capacity, rows - first), error))
            return false;
    return writer_finish(inference->writer, error);
}

static void report(const struct truth *truth, json_t *metrics)
{
    struct score score = truth_score(truth);
    if (score.rows == 0) {
        g_printerr("no valid row has a true class, so there are no metrics\n");
        return;
    }
    json_object_set_new(metrics, "accuracy", json_real(score.accuracy));
    json_object_set_new(metrics, "average_accuracy", json_real(score.average_accuracy));
    json_object_set_new(metrics, "kappa", json_real(score.kappa));
}

bool infer_run(const struct job *job, GError **error)
{
    scoped(dataset) *data = dataset_open(&job->inputs[INPUT_DATA], &job->inputs[INPUT_LABELS], error);
    struct inference inference = {.job = job, .data = data};
    bool done = data && match(&inference, error) && classify(&inference, error);
    if (done && inference.truth)
        report(inference.truth, job->metrics);
    inference_clear(&inference);
    return done;
}
