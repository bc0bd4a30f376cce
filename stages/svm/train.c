/* Training: each pair of classes is solved in rounds. A round optimises a small working set with its kernel
 * matrix at hand, and then brings the whole gradient up to date with blocks of kernel values. */
#include "stages/compute/pages.h"
#include "stages/svm/gradient.h"
#include "stages/svm/team.h"
#include "stages/svm/working_set.h"

#include <math.h>

/* A round narrows the gap between the extremes to this share; more would be undone by the next newcomers. */
#define ROUND_REDUCTION 0.1

/* Where a pair has not converged after so many steps, and so many more for each point, it never will. */
#define STEP_LIMIT 50000000
#define STEP_LIMIT_PER_POINT 1000

struct pairing {
    int lower, higher;
    int64_t count;
};

struct training {
    const struct svm_options *options;
    struct svm_model *model; /* at first every sample is one of its vectors */
    struct kernel kernel;
    struct points points;
    struct pairing *pairings; /* the largest first, so that the threads finish together */
    _Atomic enum svm_status status;
    _Atomic int64_t unconverged;
};

/* One thread's buffers. */
struct solver {
    struct pair pair;
    struct working_set *set;
    struct updater *updater;
};

/* Every free point's gradient is the bias, within the tolerance. */
static double find_bias(const struct pair *pair, struct extremes extremes)
{
    double sum = 0, free_points = 0;
    for (int64_t point = 0; point < pair->count; point++) {
        if (pair_is_free(pair, point)) {
            sum += pair->gradient[point];
            free_points++;
        }
    }
    return free_points > 0 ? sum / free_points : (extremes.rising + extremes.falling) / 2;
}

static double solve(struct training *training, struct solver *solver)
{
    struct pair *pair = &solver->pair;
    for (int64_t point = 0; point < pair->count; point++) {
        pair->coefficients[point] = 0;
        pair->gradient[point] = point < pair->classes[0].count ? 1 : -1;
    }
    /* A class without samples loses every vote. */
    if (pair->classes[0].count == 0 || pair->classes[1].count == 0)
        return pair->classes[0].count ? 1 : -1;
    working_set_start(solver->set, pair);
    updater_start(solver->updater, pair);
    double tolerance = training->options->tolerance;
    int64_t budget = STEP_LIMIT + STEP_LIMIT_PER_POINT * pair->count;
    struct extremes extremes = {1, -1};
    struct change changes[WORKING_SET_LIMIT];
    while (extremes.rising - extremes.falling > tolerance && training->status == SVM_DONE) {
        if (!working_set_renew(solver->set, extremes)) {
            training->status = SVM_OVERFLOW;
            break;
        }
        double aim = fmax(0.9 * tolerance, ROUND_REDUCTION * (extremes.rising - extremes.falling));
        int64_t moved = working_set_optimise(solver->set, extremes, aim, &budget, changes);
        if (moved == 0) {
            training->unconverged++;
            break;
        }
        extremes = updater_apply(solver->updater, changes, moved);
    }
    double bias = find_bias(pair, extremes);
    if (!isfinite(bias))
        training->status = SVM_OVERFLOW;
    return bias;
}

static void solve_pair(struct training *training, struct solver *solver, struct pairing pairing)
{
    struct svm_model *model = training->model;
    struct pair *pair = &solver->pair;
    int classes[2] = {pairing.lower, pairing.higher};
    int columns[2] = {svm_column(pairing.lower, pairing.higher), svm_column(pairing.higher, pairing.lower)};
    pair->count = pairing.count;
    for (int side = 0; side < 2; side++) {
        const int64_t *start = &model->starts[classes[side]];
        pair->classes[side] = points_slice(&training->points, start[0], start[1] - start[0]);
    }
    model->biases[svm_pair(model->classes, pairing.lower, pairing.higher)] = solve(training, solver);
    const double *coefficient = pair->coefficients;
    for (int side = 0; side < 2; side++)
        for (int64_t i = model->starts[classes[side]]; i < model->starts[classes[side] + 1]; i++)
            model->coefficients[i * (model->classes - 1) + columns[side]] = *coefficient++;
}

static void solve_pairs(struct team *team, void *context)
{
    struct training *training = context;
    int64_t index, columns = training->points.columns;
    if (!team_take(team, &index))
        return;
    int64_t capacity = training->pairings[index].count;
    struct solver solver = {.pair = {.kernel = &training->kernel,
                                     .cost = training->options->cost,
                                     .coefficients = pages_allocate(capacity, sizeof(double)),
                                     .gradient = pages_allocate(capacity, sizeof(double))},
                            .set = working_set_new(capacity, columns),
                            .updater = updater_new(capacity, columns, training->options->cache)};
    if (!solver.pair.coefficients || !solver.pair.gradient || !solver.set || !solver.updater)
        training->status = SVM_NO_MEMORY;
    else
        do
            solve_pair(training, &solver, training->pairings[index]);
        while (team_take(team, &index));
    free(solver.pair.coefficients);
    free(solver.pair.gradient);
    working_set_free(solver.set);
    updater_free(solver.updater);
}

static int compare_pairings(const void *a, const void *b)
{
    const struct pairing *first = a, *second = b;
    return (first->count < second->count) - (first->count > second->count);
}

static void list_pairings(const struct svm_model *model, struct pairing *pairings)
{
    const int64_t *starts = model->starts;
    size_t count = 0;
    for (int lower = 0; lower < model->classes; lower++)
        for (int higher = lower + 1; higher < model->classes; higher++)
            pairings[count++] = (struct pairing){
                lower, higher, starts[lower + 1] - starts[lower] + starts[higher + 1] - starts[higher]};
    qsort(pairings, count, sizeof *pairings, compare_pairings);
}

static void sort_by_class(const struct svm_samples *samples, struct svm_model *model)
{
    for (int64_t i = 0; i < samples->count; i++)
        model->starts[samples->category[i]]++;
    for (int category = 0; category < samples->classes; category++)
        model->starts[category + 1] += model->starts[category];
    for (int64_t i = samples->count - 1; i >= 0; i--)
        model->vectors[--model->starts[samples->category[i]]] = samples->rows[i];
}

static void keep_support_vectors(struct svm_model *model)
{
    int64_t kept = 0, others = model->classes - 1;
    for (int64_t category = 0, i = 0; category < model->classes; category++) {
        for (; i < model->starts[category + 1]; i++) {
            bool supports = false;
            for (int64_t other = 0; other < others; other++) {
                model->coefficients[kept * others + other] = model->coefficients[i * others + other];
                supports |= model->coefficients[i * others + other] != 0;
            }
            model->vectors[kept] = model->vectors[i];
            kept += supports;
        }
        model->starts[category + 1] = kept;
    }
}

enum svm_status svm_train(const struct svm_hardware *hardware, const struct svm_options *options,
                          const struct svm_samples *samples, struct svm_model *model)
{
    int64_t pairs = svm_pairs(samples->classes);
    model->kernel = options->kernel;
    enum svm_status status = kernel_fit(&model->kernel, samples);
    if (status != SVM_DONE)
        return status;
    model->classes = samples->classes;
    model->starts = calloc((size_t)samples->classes + 1, sizeof *model->starts);
    model->vectors = pages_allocate(samples->count, sizeof *model->vectors);
    model->coefficients = pages_allocate(samples->count * (samples->classes - 1), sizeof(double));
    model->biases = pages_allocate(pairs, sizeof(double));
    struct training training = {
        .options = options, .model = model, .pairings = pages_allocate(pairs, sizeof(struct pairing))};
    if (model->starts && model->vectors && model->coefficients && model->biases && training.pairings &&
        kernel_init(&training.kernel, hardware, &model->kernel) &&
        points_init(&training.points, samples->count, samples->columns)) {
        sort_by_class(samples, model);
        points_load(&training.points, &training.kernel, model->vectors, samples->count);
        list_pairings(model, training.pairings);
        team_run(pairs, pairs, solve_pairs, &training);
        if (training.status == SVM_DONE)
            keep_support_vectors(model);
    } else {
        training.status = SVM_NO_MEMORY;
    }
    model->unconverged = training.unconverged;
    points_clear(&training.points);
    kernel_clear(&training.kernel);
    free(training.pairings);
    return training.status;
}

void svm_model_clear(struct svm_model *model)
{
    free(model->kernel.means);
    free(model->kernel.deviations);
    free(model->starts);
    free(model->vectors);
    free(model->coefficients);
    free(model->biases);
}
