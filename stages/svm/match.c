/* Names decide where both sides have them, and otherwise positions and numbers. */
#include "stages/svm/match.h"

#include "stages/data/columns.h"
#include "stages/svm/samples.h"
#include "workflows/model/units.h"

#include <inttypes.h>
#include <string.h>

#define AMBIGUOUS (-2)
#define ABSENT (-1)

/* Maps each name to its position plus one, so that a lookup less one is a position, ABSENT or AMBIGUOUS. */
static GHashTable *index_names(char **names)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; names[i]; i++)
        g_hash_table_insert(index, names[i],
                            GINT_TO_POINTER((g_hash_table_contains(index, names[i]) ? AMBIGUOUS : i) + 1));
    return index;
}

static int find_name(GHashTable *index, const char *name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(index, name)) - 1;
}

static bool same_names(char **a, char **b)
{
    for (; *a && *b && strcmp(*a, *b) == 0; a++)
        b++;
    return !*a && !*b;
}

static bool match_by_name(char **wanted, char **present, int64_t *sources, GError **error)
{
    g_autoptr(GHashTable) own = index_names(wanted);
    g_autoptr(GHashTable) index = index_names(present);
    for (size_t i = 0; wanted[i]; i++) {
        sources[i] = find_name(index, wanted[i]);
        int64_t twin = sources[i] == ABSENT ? columns_find(present, wanted[i]) : ABSENT; /* in another case */
        if (twin != ABSENT && find_name(own, present[twin]) == ABSENT)
            sources[i] = find_name(index, present[twin]);
        if (sources[i] == ABSENT)
            return error_fail(error, "has no column '%s', which the model needs; add it or rename it",
                              wanted[i]);
        if (sources[i] == AMBIGUOUS || find_name(own, wanted[i]) == AMBIGUOUS)
            return error_fail(error, "several columns are named '%s'; give it the same header as in training",
                              wanted[i]);
    }
    return true;
}

/* Two files of one width, of which one starts at 0, most likely number the same columns differently. */
static bool match_by_index(const struct classifier *model, const struct dataset_header *data,
                           int64_t *sources, GError **error)
{
    int64_t columns = model->svm.kernel.columns;
    int shift = classifier_shift(model, data), first = !data->from_zero;
    if (data->columns == model->trained_columns)
        return error_fail(error,
                          "its indices run from %d to %" PRId64 ", but those in training from %d to %" PRId64
                          "; number the columns of both alike, or if they are so already, add 0:0 to a line "
                          "of the file that starts at 1",
                          first, data->columns - 1 + first, !first, data->columns - first);
    g_printerr("only the %s has the index 0; columns are matched by their indices\n",
               data->from_zero ? "data" : "model");
    for (int64_t i = 0; i < columns; i++)
        sources[i] = i + shift >= 0 && i + shift < data->columns ? i + shift : ABSENT;
    if (shift > 0)
        sources[columns - 1] = 0;
    return true;
}

int64_t *match_columns(const struct classifier *model, const struct dataset_header *data, GError **error)
{
    int64_t columns = model->svm.kernel.columns;
    g_autofree int64_t *sources = g_new(int64_t, (size_t)columns);
    for (int64_t i = 0; i < columns; i++)
        sources[i] = i < data->columns ? i : ABSENT;
    bool matched;
    if (model->column_names && data->column_names && !same_names(model->column_names, data->column_names))
        matched = match_by_name(model->column_names, data->column_names, sources, error);
    else if (classifier_shift(model, data) != 0)
        matched = match_by_index(model, data, sources, error);
    else
        matched = data->columns == columns || (data->sparse && data->columns < columns) ||
                  error_fail(error,
                             "has %" PRId64 " columns, but the model was trained on %" PRId64
                             "; give it the same columns as in training",
                             data->columns, columns);
    return matched ? g_steal_pointer(&sources) : NULL;
}

struct truth {
    char **names;        /* of the data's classes, or NULL */
    char **model_texts;  /* the name or number of each of the model's classes */
    GHashTable *by_text; /* their index */
    GHashTable *classes; /* from each true label seen to its tally's position plus one */
    GArray *tallies;     /* the model's classes, and then those that it lacks */
};

/* A file with any word among its classes has names for all, so one side's name may be the other's number. */
static bool has_number(char **names)
{
    for (int64_t number; *names; names++)
        if (units_parse_integer(*names, &number))
            return true;
    return false;
}

static char *fold_case(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(valid, -1);
}

/* Short codes, such as a and A, may well differ. */
static int find_in_another_case(const struct truth *truth, const char *name)
{
    g_autofree char *wanted = fold_case(name);
    for (int i = 0; truth->model_texts[i] && g_utf8_strlen(wanted, -1) > 2; i++) {
        g_autofree char *own = fold_case(truth->model_texts[i]);
        if (strcmp(own, wanted) == 0)
            return i;
    }
    return ABSENT;
}

struct truth *truth_new(const struct classifier *model, const struct dataset_header *data, GError **error)
{
    char **words = data->class_names ? data->class_names : model->class_names;
    if (!model->class_names != !data->class_names && !has_number(words)) {
        (void)error_fail(error, "its classes are %s, but the model's are %s; label both in the same way",
                         data->class_names ? "words" : "numbers", data->class_names ? "numbers" : "words");
        return NULL;
    }
    scoped(truth) *truth = g_new(struct truth, 1);
    *truth = (struct truth){.names = data->class_names,
                            .model_texts = g_new0(char *, (size_t)model->svm.classes + 1),
                            .classes = g_hash_table_new(NULL, NULL),
                            .tallies = g_array_new(FALSE, TRUE, sizeof(struct tally))};
    for (int i = 0; i < model->svm.classes; i++)
        truth->model_texts[i] = class_text(model->class_names, model->labels[i]);
    truth->by_text = index_names(truth->model_texts);
    g_array_set_size(truth->tallies, (guint)model->svm.classes);
    return g_steal_pointer(&truth);
}

static guint find_class(struct truth *truth, int32_t label)
{
    g_autofree char *text = class_text(truth->names, label);
    int position = find_name(truth->by_text, text);
    if (position == ABSENT && truth->names)
        position = find_in_another_case(truth, text);
    if (position >= 0)
        return (guint)position;
    if (truth->tallies->len < 2 * SVM_MAX_CLASSES)
        g_printerr("the model has no class '%s', so its rows count as wrong\n", text);
    return g_array_set_size(truth->tallies, truth->tallies->len + 1)->len - 1;
}

void truth_add(struct truth *truth, int32_t label, int32_t predicted_class)
{
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(truth->classes, GINT_TO_POINTER(label)));
    if (!place) {
        place = find_class(truth, label) + 1;
        g_hash_table_insert(truth->classes, GINT_TO_POINTER(label), GUINT_TO_POINTER(place));
    }
    tally_add(&g_array_index(truth->tallies, struct tally, 0), place - 1, predicted_class);
}

struct score truth_score(const struct truth *truth)
{
    return score_of(&g_array_index(truth->tallies, struct tally, 0), truth->tallies->len);
}

void truth_free(struct truth *truth)
{
    g_hash_table_unref(truth->by_text);
    g_strfreev(truth->model_texts);
    g_hash_table_unref(truth->classes);
    g_array_unref(truth->tallies);
    g_free(truth);
}
