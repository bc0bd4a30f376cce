/* Cross-validation, with the folds in parallel. */
#include "stages/compute/pages.h"
#include "stages/svm/svm.h"
#include "stages/svm/team.h"

struct validation {
    const struct svm_hardware *hardware;
    const struct svm_options *options;
    const struct svm_samples *samples;
    const int32_t *fold_of;
    int32_t *category;
    _Atomic enum svm_status status;
    _Atomic int64_t unconverged;
};

/* `split` has room for all samples: those for training go first, and the fold's own after them. */
static enum svm_status validate_fold(struct validation *validation, int64_t fold, struct svm_samples *split,
                                     struct svm_model *model)
{
    const struct svm_samples *all = validation->samples;
    int64_t held_from = all->count;
    split->count = 0;
    for (int64_t i = 0; i < all->count; i++) {
        int64_t place = validation->fold_of[i] == fold ? --held_from : split->count++;
        split->rows[place] = all->rows[i];
        split->category[place] = all->category[i];
    }
    if (held_from == all->count)
        return SVM_DONE;
    enum svm_status status = svm_train(validation->hardware, validation->options, split, model);
    if (status != SVM_DONE)
        return status;
    validation->unconverged += model->unconverged;
    scoped(svm_predictor) *predictor = svm_predictor_new(validation->hardware, model);
    if (!predictor ||
        !svm_predict(predictor, split->rows + held_from, all->count - held_from, split->category + held_from))
        return SVM_NO_MEMORY;
    for (int64_t i = 0, place = all->count; i < all->count; i++)
        if (validation->fold_of[i] == fold)
            validation->category[i] = split->category[--place];
    return SVM_DONE;
}

static void validate_folds(struct team *team, void *context)
{
    struct validation *validation = context;
    struct svm_samples split = *validation->samples;
    split.rows = pages_allocate(split.count, sizeof *split.rows);
    split.category = pages_allocate(split.count, sizeof *split.category);
    for (int64_t fold; validation->status == SVM_DONE && team_take(team, &fold);) {
        struct svm_model model = {0};
        enum svm_status status =
            split.rows && split.category ? validate_fold(validation, fold, &split, &model) : SVM_NO_MEMORY;
        if (status != SVM_DONE)
            validation->status = status;
        svm_model_clear(&model);
    }
    free(split.rows);
    free(split.category);
}

enum svm_status svm_validate(const struct svm_hardware *hardware, const struct svm_options *options,
                             const struct svm_samples *samples, const struct svm_folds *folds,
                             int32_t *category, int64_t *unconverged)
{
    struct validation validation = {hardware, options, samples, folds->of, category, SVM_DONE, 0};
    team_run(folds->count, folds->at_once, validate_folds, &validation);
    *unconverged = validation.unconverged;
    return validation.status;
}
