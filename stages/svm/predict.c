/* Prediction: a thread takes a tile of rows through the support vectors, block by block, and adds each kernel
 * value to the decisions of the pairs in which its vector has a coefficient. */
#include "stages/compute/pages.h"
#include "stages/svm/gpu.h"
#include "stages/svm/team.h"

#include <string.h>

struct svm_predictor {
    const struct svm_model *model;
    struct svm_model merged; /* stands in for a linear model */
    double *normals;         /* its vectors */
    struct kernel kernel;
    struct points vectors;
};

struct prediction {
    const struct svm_predictor *predictor;
    const double **rows;
    int64_t count, width;
    int32_t *category;
    atomic_bool failed;
};

static void add_to_normal(const struct svm_model *model, int own, int other, double *normal)
{
    for (int64_t i = model->starts[own]; i < model->starts[own + 1]; i++) {
        double coefficient = model->coefficients[i * (model->classes - 1) + svm_column(own, other)];
        for (int64_t column = 0; coefficient != 0 && column < model->kernel.columns; column++)
            normal[column] += coefficient * (model->vectors[i][column] - model->kernel.means[column]);
    }
}

/* With a linear kernel, one vector can stand for all of a pair's: the normal of its plane, from the mean. */
static bool merge_vectors(struct svm_predictor *predictor)
{
    const struct svm_model *model = predictor->model;
    struct svm_model *merged = &predictor->merged;
    int classes = model->classes;
    size_t pairs = (size_t)svm_pairs(classes), columns = (size_t)model->kernel.columns;
    *merged = (struct svm_model){.classes = classes,
                                 .starts = calloc((size_t)classes + 1, sizeof *merged->starts),
                                 .vectors = calloc(pairs, sizeof *merged->vectors),
                                 .coefficients = calloc(pairs * (size_t)(classes - 1), sizeof(double)),
                                 .biases = calloc(pairs, sizeof(double))};
    predictor->normals = calloc(pairs * columns, sizeof(double));
    if (!merged->starts || !merged->vectors || !merged->coefficients || !merged->biases ||
        !predictor->normals)
        return false;
    int64_t pair = 0;
    for (int lower = 0; lower < classes; merged->starts[++lower] = pair) {
        for (int higher = lower + 1; higher < classes; higher++, pair++) {
            double *normal = predictor->normals + pair * model->kernel.columns;
            add_to_normal(model, lower, higher, normal);
            add_to_normal(model, higher, lower, normal);
            for (size_t column = 0; column < columns; column++)
                normal[column] += model->kernel.means[column];
            merged->vectors[pair] = normal;
            merged->coefficients[pair * (classes - 1) + svm_column(lower, higher)] = 1;
            merged->biases[pair] = model->biases[pair];
        }
    }
    predictor->model = merged;
    return true;
}

static bool prepare(struct svm_predictor *predictor, const struct svm_resources *resources,
                    const struct svm_model *model)
{
    predictor->model = model;
    bool merging = model->kernel.type == SVM_LINEAR && model->classes > 1 &&
                   svm_pairs(model->classes) <= model->starts[model->classes] / LEAST_MERGED;
    if (!kernel_init(&predictor->kernel, resources, &model->kernel) || (merging && !merge_vectors(predictor)))
        return false;
    int64_t count = predictor->model->starts[model->classes];
    if (!points_init(&predictor->vectors, count, predictor->kernel.width))
        return false;
    points_load(&predictor->vectors, &predictor->kernel, predictor->model->vectors, count);
    return true;
}

struct svm_predictor *svm_predictor_new(const struct svm_resources *resources, const struct svm_model *model)
{
    struct svm_predictor *predictor = calloc(1, sizeof *predictor);
    if (predictor && prepare(predictor, resources, model))
        return predictor;
    svm_predictor_free(predictor);
    return NULL;
}

void svm_predictor_free(struct svm_predictor *predictor)
{
    if (!predictor)
        return;
    svm_model_clear(&predictor->merged);
    free(predictor->normals);
    kernel_clear(&predictor->kernel);
    points_clear(&predictor->vectors);
    free(predictor);
}

/* Adds one class's vectors from `first` to `end`, whose kernel values start at `block`. */
static void add_class(const struct svm_predictor *predictor, int category, int64_t first, int64_t end,
                      float (*block)[BLOCK_COLUMNS], int64_t width, double *decisions)
{
    const struct svm_model *model = predictor->model;
    const float *rows[BLOCK_ROWS];
    double weights[BLOCK_ROWS];
    for (int column = 0; column < model->classes - 1; column++) {
        int64_t count = 0;
        for (int64_t i = first; i < end; i++) {
            rows[count] = block[i - first];
            weights[count] = model->coefficients[i * (model->classes - 1) + column];
            count += weights[count] != 0;
        }
        int64_t pair = column < category ? svm_pair(model->classes, column, category)
                                         : svm_pair(model->classes, category, column + 1);
        predictor->kernel.loops->accumulate(decisions + pair * width, width, rows, weights, count);
    }
}

/* Fills pairs x tile->count decisions, but for their biases. */
static void decide(const struct svm_predictor *predictor, const struct points *tile, double *decisions)
{
    const int64_t *starts = predictor->model->starts;
    _Alignas(64) kernel_values block;
    memset(decisions, 0, (size_t)(svm_pairs(predictor->model->classes) * tile->count) * sizeof *decisions);
    int category = 0;
    for (int64_t first = 0; first < predictor->vectors.count; first += BLOCK_ROWS) {
        struct points batch = points_slice(&predictor->vectors, first, BLOCK_ROWS);
        kernel_block(&predictor->kernel, &batch, tile, block);
        for (int64_t from = first, end; from < first + batch.count; from = end) {
            while (starts[category + 1] <= from)
                category++;
            end = smaller(starts[category + 1], first + batch.count);
            add_class(predictor, category, from, end, block + (from - first), tile->count, decisions);
        }
    }
}

/* `votes` has room for classes x width. */
static void vote(const struct svm_model *model, const double *decisions, int64_t width, double *votes,
                 int32_t *category)
{
    memset(votes, 0, (size_t)(model->classes * width) * sizeof *votes);
    memset(category, 0, (size_t)width * sizeof *category);
    const double *bias = model->biases;
    for (int lower = 0; lower < model->classes; lower++) {
        for (int higher = lower + 1; higher < model->classes; higher++, bias++, decisions += width) {
#pragma omp simd
            for (int64_t i = 0; i < width; i++) {
                double won = decisions[i] + *bias >= 0 ? 1.0 : 0.0;
                votes[lower * width + i] += won;
                votes[higher * width + i] += 1 - won;
            }
        }
        for (int64_t i = 0; i < width; i++)
            category[i] = votes[lower * width + i] > votes[category[i] * width + i] ? lower : category[i];
    }
}

static void predict_tiles(struct team *team, void *context)
{
    struct prediction *prediction = context;
    const struct svm_predictor *predictor = prediction->predictor;
    int64_t width = prediction->width, classes = predictor->model->classes;
    double *decisions = pages_allocate((svm_pairs(classes) + classes) * width, sizeof *decisions);
    struct points tile;
    if (!points_init(&tile, width, predictor->vectors.columns) || !decisions)
        prediction->failed = true;
    for (int64_t index; decisions && !prediction->failed && team_take(team, &index);) {
        int64_t first = index * width, count = smaller(width, prediction->count - first);
        points_load(&tile, &predictor->kernel, prediction->rows + first, count);
        decide(predictor, &tile, decisions);
        vote(predictor->model, decisions, count, decisions + svm_pairs(classes) * width,
             prediction->category + first);
    }
    points_clear(&tile);
    free(decisions);
}

static bool predict_on_gpu(const struct svm_predictor *predictor, const double **rows, int64_t count,
                           int32_t *category)
{
    struct points points;
    bool ready = points_init(&points, count, 0);
    if (ready)
        points_load(&points, &predictor->kernel, rows, count);
    bool done =
        ready && gpu_classify(&predictor->kernel, predictor->model, &predictor->vectors, &points, category);
    points_clear(&points);
    return done;
}

bool svm_predict(const struct svm_predictor *predictor, const double **rows, int64_t count, int32_t *category)
{
    if (predictor->kernel.gpu)
        return predict_on_gpu(predictor, rows, count, category);
    int64_t width = prediction_width(predictor->model->classes, predictor->vectors.columns);
    struct prediction prediction = {predictor, rows, count, width, category, false};
    team_run(round_up(count, width) / width, INT64_MAX, predict_tiles, &prediction);
    return !prediction.failed;
}
