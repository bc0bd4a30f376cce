/* What `train` and `validate` with an SVM, and `infer`, take, give and cost. */
#include "stages/svm/footprint.h"
#include "stages/svm/sizes.h"
#include "workflows/model/declaration.h"

#include <math.h>

#define START_SECONDS 0.02

/* How hard the classes are to separate is unknown beforehand. These are typical shares: of the rows that
 * become support vectors, and of each pair's kernel matrix that training works out. */
#define SUPPORT_SHARE 0.4
#define MATRIX_SHARE 0.3

/* Small pairs need more than that share: about so many kernel values for each of their rows. */
#define VALUES_PER_ROW 250

/* With so few pairs of classes, more cores do not mean more solvers. */
#define FEW_PAIRS 3

#define CACHE_PER_CORE (6 * MEBIBYTE)
#define SMALL_FOLDS (16 * MEBIBYTE)

static double reading_seconds(const struct profile *data)
{
    return 2e-9 * (double)data->rows * (double)(data->columns + 4);
}

static double training_seconds(const struct profile *data, double share)
{
    double rows = (double)data->labelled, largest = (double)data->largest_class;
    double classes = fmax((double)data->classes, 2);
    double squares = largest * largest + (rows - largest) * (rows - largest) / (classes - 1);
    double matrices = share * share * (rows * rows + (classes - 2) * squares);
    double values = fmin(matrices, MATRIX_SHARE * matrices + VALUES_PER_ROW * share * rows * (classes - 1));
    return values * (2.4e-9 + 3.5e-11 * (double)data->columns) + 3e-6 * (double)svm_pairs(data->classes);
}

static double prediction_seconds(const struct profile *model, int64_t rows)
{
    double per_vector = 5e-10 + 2.4e-11 * (double)model->columns + 5e-11 * (double)model->classes;
    return (double)rows * ((double)model->rows * per_vector + 4e-9 * (double)svm_pairs(model->classes));
}

static struct profile likely_model(const struct profile *data)
{
    return (struct profile){.kind = DATA_MODEL,
                            .rows = (int64_t)ceil(SUPPORT_SHARE * (double)data->labelled),
                            .columns = data->columns,
                            .classes = data->classes};
}

static void estimate_memory(const struct settings *settings, const struct profile *data, int64_t models,
                            struct estimate *estimate)
{
    struct footprint footprint = footprint_of_training(settings, data);
    int64_t pairs = svm_pairs(data->classes);
    int64_t model = footprint.per_model;
    estimate->memory_per_core = footprint.per_thread;
    if (pairs <= FEW_PAIRS)
        model += pairs * footprint.per_solver;
    else
        estimate->memory_per_core += footprint.per_solver + smaller(footprint.cache, CACHE_PER_CORE);
    estimate->memory = footprint.fixed + model;
    /* Room for two solvers' caches, and for a second fold at once, or for more where they are small. */
    estimate->cache = smaller(pairs * models, 2) * footprint.cache +
                      smaller((models - 1) * model, larger(model, SMALL_FOLDS));
}

static void estimate_train(const struct settings *settings, const struct profile *const *inputs,
                           struct estimate *estimate)
{
    struct profile data = profile_with_labels(inputs[0], inputs[1]);
    double seconds = training_seconds(&data, 1), serial_share = data.classes > 2 ? 0.02 : 0.1;
    estimate->serial = START_SECONDS + reading_seconds(&data) + serial_share * seconds;
    estimate->parallel = (1 - serial_share) * seconds;
    estimate_memory(settings, &data, 1, estimate);
    estimate->outputs[0] = likely_model(&data);
}

static void estimate_validate(const struct settings *settings, const struct profile *const *inputs,
                              struct estimate *estimate)
{
    struct profile data = profile_with_labels(inputs[0], inputs[1]), model = likely_model(&data);
    int64_t folds = larger(settings_integer(settings, "folds"), 2);
    estimate->serial = START_SECONDS + reading_seconds(&data);
    estimate->parallel = (double)folds * training_seconds(&data, 1 - 1 / (double)folds) +
                         prediction_seconds(&model, data.labelled);
    estimate_memory(settings, &data, folds, estimate);
}

static void estimate_infer(G_GNUC_UNUSED const struct settings *settings, const struct profile *const *inputs,
                           struct estimate *estimate)
{
    const struct profile *model = inputs[0], *data = inputs[1];
    struct footprint footprint = footprint_of_inference(model, data);
    estimate->serial = START_SECONDS + reading_seconds(model) + reading_seconds(data);
    estimate->parallel = prediction_seconds(model, data->rows);
    estimate->memory = footprint.fixed;
    estimate->memory_per_core = footprint.per_thread;
    estimate->outputs[0] =
        (struct profile){.kind = data->kind,
                         .rows = data->rows,
                         .columns = 1,
                         .labelled = data->rows,
                         .classes = model->classes,
                         .largest_class = smaller(data->rows, 3 * data->rows / larger(model->classes, 1))};
}

static const struct port training_inputs[] = {
    {"data", PORT_DATA, .help = "The table, image or points to learn from."},
    {"labels", PORT_LABELS, .optional = true, .help = "Each row's class, unless the data has its own."},
    {0},
};

#define ABOVE_ZERO .minimum = 0, .maximum = INFINITY, .exclusive = true

// clang-format off
#define TRAINING_PARAMETERS                                                                                  \
    {"kernel", PARAMETER_CHOICE, "rbf", .choices = (const char *const[]){"rbf", "linear", "polynomial", NULL}, \
     .help = "exp(-gamma |x - y|^2), x.y or (gamma x.y + coef0)^degree."},                                   \
    {"C", PARAMETER_NUMBER, "30", .minimum = 1e-12, .maximum = 1e12, .sharing = SHARING_INNER,               \
     .help = "The cost of a row on the wrong side of the margin. A higher one fits the rows more closely."}, \
    {"gamma", PARAMETER_NUMBER, "auto", ABOVE_ZERO, .choices = (const char *const[]){"auto", NULL},          \
     .sharing = SHARING_OUTER,                                                                               \
     .help = "The kernel's scale; auto is 1 over the sum of the scaled columns' variances."},                \
    {"degree", PARAMETER_INTEGER, "3", .minimum = 1, .maximum = SVM_MAX_DEGREE, .sharing = SHARING_OUTER,    \
     .help = "The polynomial kernel's degree."},                                                             \
    {"coef0", PARAMETER_NUMBER, "1", .minimum = -INFINITY, .maximum = INFINITY, .sharing = SHARING_OUTER,    \
     .help = "The polynomial kernel's constant."},                                                           \
    {"tolerance", PARAMETER_NUMBER, "0.001", .minimum = 1e-9, .maximum = 1,                                  \
     .help = "How far the solution may violate the conditions for the optimum."},                            \
    {"scale", PARAMETER_CHOICE, "standard", .choices = (const char *const[]){"standard", "none", NULL},      \
     .help = "standard gives each column mean 0 and variance 1 over the training rows."},                    \
    PARAMETER_LABEL
// clang-format on

const struct declaration svm_train_declaration = {
    .name = "train",
    .method = "svm",
    .version = 2,
    .help = "Trains a support vector machine on the labelled rows.",
    .inputs = training_inputs,
    .outputs =
        (const struct port[]){
            {"model", PORT_MODEL, .file = "model.h5", .help = "The model, with its scaling and names."},
            {0},
        },
    .parameters = (const struct parameter[]){TRAINING_PARAMETERS, {0}},
    .metrics = (const char *const[]){"support_vectors", "unconverged", NULL},
    .estimate = estimate_train,
};

const struct declaration svm_validate_declaration = {
    .name = "validate",
    .method = "svm",
    .version = 2,
    .help = "Measures a support vector machine's accuracy by cross-validation.",
    .inputs = training_inputs,
    .outputs = (const struct port[]){{0}},
    .parameters =
        (const struct parameter[]){
            TRAINING_PARAMETERS,
            {"folds", PARAMETER_INTEGER, "5", .minimum = 2, .maximum = 10000,
             .help = "Into how many parts the labelled rows are dealt."},
            {"seed", PARAMETER_INTEGER, "0", .minimum = 0, .maximum = 0x1p53,
             .help = "Decides which rows go into which fold."},
            {0},
        },
    .metrics = (const char *const[]){"accuracy", "kappa", "unconverged", NULL},
    .estimate = estimate_validate,
};

const struct declaration infer_declaration = {
    .name = "infer",
    .version = 2,
    .help = "Classifies every valid row with a trained model.",
    .inputs =
        (const struct port[]){
            {"model", PORT_MODEL, .help = "What `train` made."},
            {"data", PORT_DATA, .help = "The table, image or points to classify."},
            {"labels", PORT_LABELS, .optional = true, .help = "True classes, unless the data has its own."},
            {0},
        },
    .outputs =
        (const struct port[]){
            {"labels", PORT_LABELS, .file = "labels.h5", .help = "Each row's class, in /labels."},
            {0},
        },
    .parameters = (const struct parameter[]){PARAMETER_LABEL, {0}},
    .metrics = (const char *const[]){"accuracy", "average_accuracy", "kappa", NULL},
    .estimate = estimate_infer,
};
