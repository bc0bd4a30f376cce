/* The `train` stage with an SVM. */
#include "stages/svm/classifier.h"
#include "stages/svm/sweep.h"

static void end_job(const struct sweep *sweep, const struct job *job, enum svm_status status,
                    const struct svm_model *model)
{
    const struct dataset_header *header = dataset_header(sweep->data);
    struct classifier classifier = {.svm = *model,
                                    .labels = sweep->samples->labels,
                                    .class_names = header->class_names,
                                    .column_names = header->column_names,
                                    .sparse = header->sparse,
                                    .from_zero = header->from_zero};
    g_autofree char *path = job_output(job, 0);
    g_autoptr(GError) error = NULL;
    if (sweep_check(job, status, model->unconverged, &error) && classifier_save(&classifier, path, &error))
        json_object_set_new(job->metrics, "support_vectors", json_integer(model->starts[model->classes]));
    job_end(job, error);
}

bool svm_train_run(const struct job *job, GError **error)
{
    scoped(sweep) *sweep = sweep_open(job, 1, error);
    if (!sweep)
        return false;
    const struct svm_samples *samples = &sweep->samples->svm;
    struct svm_resources resources = sweep->resources;
    struct svm_kernel sharpest = svm_sharpest_kernel(sweep->trials, sweep->trial_count);
    scoped(svm_distances) *distances = sweep->tabulated ? svm_distances_new(samples) : NULL;
    if (distances && svm_distances_measure(distances, &resources, &sharpest, samples))
        resources.distances = distances;
    job_charge(job, job->sharing_call);

    for (const struct svm_trial *trial = sweep->trials; trial < sweep->trials + sweep->trial_count; trial++) {
        size_t count = (size_t)trial->options.cost_count;
        g_autofree struct svm_model *models = g_new0(struct svm_model, count);
        enum svm_status status = svm_train(&resources, &trial->options, samples, models);
        job_charge(sweep_jobs(sweep, trial), count);
        for (size_t i = 0; i < count; i++) {
            end_job(sweep, sweep_jobs(sweep, trial) + i, status, &models[i]);
            svm_model_clear(&models[i]);
        }
    }
    return true;
}
