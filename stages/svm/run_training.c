/* The `train` and `validate` stages with an SVM. */
#include "stages/runner.h"
#include "stages/svm/classifier.h"
#include "stages/svm/footprint.h"
#include "stages/svm/samples.h"
#include "stages/svm/score.h"
#include "stages/svm/sizes.h"

#include <inttypes.h>
#include <malloc.h>
#include <omp.h>
#include <string.h>

enum { INPUT_DATA, INPUT_LABELS };

static struct svm_options read_options(const struct settings *settings)
{
    return (struct svm_options){
        .kernel = {.type = (enum svm_kernel_type)classifier_kernel_type(settings_text(settings, "kernel")),
                   .gamma = settings_number(settings, "gamma"),
                   .coef0 = settings_number(settings, "coef0"),
                   .degree = (int)settings_integer(settings, "degree"),
                   .standardise = strcmp(settings_text(settings, "scale"), "standard") == 0},
        .cost = settings_number(settings, "C"),
        .tolerance = settings_number(settings, "tolerance"),
    };
}

/* Returns how many of the models may be trained at once, and gives each solver its share of what is left. */
static int share_memory(const struct job *job, const struct dataset *data, const struct samples *samples,
                        int models, int64_t *cache)
{
    struct profile profile = {.rows = dataset_header(data)->rows,
                              .columns = samples->svm.columns,
                              .labelled = samples->svm.count,
                              .classes = samples->svm.classes,
                              .largest_class = samples->largest_class};
    struct footprint need = footprint_of_training(&job->settings, &profile);
    int threads = omp_get_max_threads();
    for (int at_once = MIN(models, threads);; at_once--) {
        int64_t solvers = CLAMP(at_once * svm_pairs(profile.classes), 1, larger(threads, 1));
        int64_t left = job->memory - need.fixed - threads * need.per_thread - at_once * need.per_model;
        int64_t spare = left / solvers - need.per_solver;
        *cache = larger(spare, 0);
        if (spare >= need.cache / 2 || at_once <= 1)
            return at_once;
    }
}

static bool check_outcome(const struct job *job, enum svm_status status, int64_t unconverged, GError **error)
{
    const char *path = job->inputs[INPUT_DATA].path;
    if (status == SVM_NO_MEMORY)
        return error_fail(
            error, "%s: not enough memory to train on it; give the stage more, or a larger module", path);
    if (status == SVM_OVERFLOW)
        return error_fail(
            error,
            "%s: the kernel's values are too large to compute with; remove any huge values that "
            "stand for missing ones, use `scale: standard`, or lower gamma or degree",
            path);
    if (unconverged > 0) {
        g_printerr("%s: the solver stopped short of the tolerance for %" PRId64 " pair(s) of classes, so the "
                   "model is not the best one; use `scale: standard`, a lower C or a higher tolerance\n",
                   path, unconverged);
        json_object_set_new(job->metrics, "unconverged", json_integer(unconverged));
    }
    return true;
}

bool svm_train_run(const struct job *job, GError **error)
{
    scoped(dataset) *data = dataset_open(&job->inputs[INPUT_DATA], &job->inputs[INPUT_LABELS], error);
    scoped(samples) *samples = data ? samples_read(data, job->inputs[INPUT_DATA].path, error) : NULL;
    if (!samples)
        return false;
    struct svm_options options = read_options(&job->settings);
    share_memory(job, data, samples, 1, &options.cache);
    const struct dataset_header *header = dataset_header(data);
    struct classifier classifier = {.labels = samples->labels,
                                    .class_names = header->class_names,
                                    .column_names = header->column_names,
                                    .sparse = header->sparse,
                                    .from_zero = header->from_zero};
    struct svm_model *model = &classifier.svm;
    struct svm_hardware hardware = {job->device, simd_level()};
    enum svm_status status = svm_train(&hardware, &options, &samples->svm, model);
    bool done = check_outcome(job, status, model->unconverged, error) &&
                classifier_save(&classifier, job->settings.declaration->outputs[0].file, error);
    if (done)
        json_object_set_new(job->metrics, "support_vectors", json_integer(model->starts[model->classes]));
    svm_model_clear(model);
    return done;
}

/* Says which classes some folds lack. Returns how many folds have samples. */
static int report_gaps(const struct samples *samples, const struct svm_folds *folds, char **class_names)
{
    int classes = samples->svm.classes, used = 0;
    g_autofree bool *present = g_new0(bool, (size_t)((classes + 1) * folds->count));
    for (int64_t i = 0; i < samples->svm.count; i++) {
        present[samples->svm.category[i] * folds->count + folds->of[i]] = true;
        used += !present[classes * folds->count + folds->of[i]];
        present[classes * folds->count + folds->of[i]] = true;
    }
    for (int category = 0; category < classes; category++) {
        int with = 0;
        for (int fold = 0; fold < folds->count; fold++)
            with += present[category * folds->count + fold];
        g_autofree char *text = class_text(class_names, samples->labels[category]);
        if (with < folds->count)
            g_printerr("class '%s' is missing from %d of the %d folds%s\n", text, folds->count - with,
                       folds->count, with == 1 ? "; it is never learnt, and its rows count as wrong" : "");
    }
    return used;
}

/* Each sample's fold. */
static int32_t *assign_folds(const struct job *job, const struct dataset *data, const struct samples *samples,
                             int count, GError **error)
{
    int64_t rows = dataset_header(data)->rows;
    uint64_t seed = (uint64_t)settings_integer(&job->settings, "seed");
    g_autofree int32_t *fold = g_new(int32_t, (size_t)rows);
    if (!dataset_assign_folds(data, samples->row_labels, count, seed, fold, error))
        return NULL;
    for (int64_t row = 0, sample = 0; row < rows; row++)
        if (samples->row_labels[row] != DATASET_UNLABELLED)
            fold[sample++] = fold[row];
    return g_steal_pointer(&fold);
}

bool svm_validate_run(const struct job *job, GError **error)
{
    const char *path = job->inputs[INPUT_DATA].path;
    struct svm_folds folds = {.count = (int)settings_integer(&job->settings, "folds")};
    scoped(dataset) *data = dataset_open(&job->inputs[INPUT_DATA], &job->inputs[INPUT_LABELS], error);
    scoped(samples) *samples = data ? samples_read(data, path, error) : NULL;
    g_autofree int32_t *fold_of = samples ? assign_folds(job, data, samples, folds.count, error) : NULL;
    if (!fold_of)
        return false;
    folds.of = fold_of;
    if (report_gaps(samples, &folds, dataset_header(data)->class_names) < 2)
        return error_fail(error, "%s: all labelled rows fall into one fold; label more, and further apart",
                          path);

    struct svm_options options = read_options(&job->settings);
    folds.at_once = share_memory(job, data, samples, folds.count, &options.cache);
    /* Left alone, malloc keeps what finished folds gave back, and the task outgrows its memory. */
    mallopt(M_MMAP_THRESHOLD, MEBIBYTE);
    g_autofree int32_t *predicted = g_new(int32_t, (size_t)samples->svm.count);
    struct svm_hardware hardware = {job->device, simd_level()};
    int64_t unconverged;
    enum svm_status status =
        svm_validate(&hardware, &options, &samples->svm, &folds, predicted, &unconverged);
    if (!check_outcome(job, status, unconverged, error))
        return false;

    struct tally tallies[SVM_MAX_CLASSES] = {0};
    for (int64_t i = 0; i < samples->svm.count; i++)
        tally_add(tallies, samples->svm.category[i], predicted[i]);
    struct score score = score_of(tallies, samples->svm.classes);
    json_object_set_new(job->metrics, "accuracy", json_real(score.accuracy));
    json_object_set_new(job->metrics, "kappa", json_real(score.kappa));
    return true;
}
