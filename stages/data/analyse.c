/* Runs `analyse`: converts the file if need be, and describes it in the task's metrics. */
#include "stages/data/census.h"
#include "stages/data/formats/sheet.h"
#include "stages/data/h5.h"
#include "stages/data/survey.h"
#include "stages/runner.h"
#include "workflows/model/program.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONVERTED "data.h5"
#define LABEL_BATCH (1 << 16)

static void set_integer(json_t *metrics, const char *name, int64_t integer)
{
    json_object_set_new(metrics, name, json_integer(integer));
}

static json_t *text_to_json(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static void set_names(json_t *metrics, const char *name, char *const *names)
{
    if (!names)
        return;
    json_t *list = json_array();
    for (; *names; names++)
        json_array_append_new(list, text_to_json(*names));
    json_object_set_new(metrics, name, list);
}

static void set_numbers(json_t *metrics, const char *name, const double *numbers, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_real(numbers[i] + 0.0)); /* -0 and 0 become one */
    json_object_set_new(metrics, name, list);
}

static void describe_header(const struct dataset_header *header, json_t *metrics)
{
    json_object_set_new(metrics, "kind", json_string(profile_kind_name(header->kind)));
    set_integer(metrics, "rows", header->rows);
    set_integer(metrics, "columns", header->columns);
    if (header->kind == DATA_IMAGE) {
        set_integer(metrics, "height", header->height);
        set_integer(metrics, "width", header->width);
    }
    set_names(metrics, "column_names", header->column_names);
    set_names(metrics, "class_names", header->class_names);
    if (header->crs)
        json_object_set_new(metrics, "crs", text_to_json(header->crs));
    set_numbers(metrics, "min", NULL, 0);
    set_numbers(metrics, "max", NULL, 0);
    json_object_set_new(metrics, "classes", json_object());
}

static bool describe_values(struct dataset *dataset, json_t *metrics, GError **error)
{
    const struct dataset_header *header = dataset_header(dataset);
    scoped(survey) *survey = survey_take(dataset, error);
    if (!survey)
        return false;
    int64_t columns = survey->invalid < header->rows ? header->columns : 0;
    set_numbers(metrics, "min", survey->least, columns);
    set_numbers(metrics, "max", survey->greatest, columns);
    set_integer(metrics, "invalid", survey->invalid);
    json_t *density = json_object();
    set_numbers(density, "radius", survey->density.radius, survey->density.scales);
    set_numbers(density, "neighbours", survey->density.neighbours, survey->density.scales);
    json_object_set_new(metrics, "density", density);
    return true;
}

static bool describe_classes(struct dataset *dataset, json_t *metrics, GError **error)
{
    int64_t rows = dataset_header(dataset)->rows;
    scoped(census) *census = census_new();
    g_autofree int32_t *labels = g_new(int32_t, LABEL_BATCH);
    for (int64_t first = 0; first < rows; first += LABEL_BATCH) {
        int64_t count = MIN(LABEL_BATCH, rows - first);
        if (!dataset_read_labels(dataset, first, count, labels, error))
            return false;
        census_add(census, labels, count);
    }
    g_autofree struct class_count *classes = census_sorted(census);
    for (int64_t i = 0; i < census->count; i++) {
        char label[16];
        g_snprintf(label, sizeof label, "%d", classes[i].label);
        if (classes[i].label != DATASET_UNLABELLED)
            set_integer(json_object_get(metrics, "classes"), label, classes[i].rows);
    }
    return true;
}

static bool describe_dataset(const struct source *source, bool as_labels, bool full, json_t *metrics,
                             GError **error)
{
    scoped(dataset) *dataset =
        as_labels ? dataset_open_labels(source, error) : dataset_open(source, NULL, error);
    if (!dataset)
        return false;
    const struct dataset_header *header = dataset_header(dataset);
    describe_header(header, metrics);
    return !full || ((as_labels || describe_values(dataset, metrics, error)) &&
                     (!header->labelled || describe_classes(dataset, metrics, error)));
}

static bool describe_head(const struct file *file, const char *label, json_t *metrics, GError **error)
{
    scoped(sheet) *sheet = sheet_read(file, label, NULL, error);
    if (!sheet)
        return false;
    struct dataset_header header = sheet->header;
    header.rows = (int64_t)((double)MAX(header.rows, 1) * ((double)file->size / (double)sheet->limit));
    describe_header(&header, metrics);
    return true;
}

static bool describe_model(const struct file *file, json_t *metrics, GError **error)
{
    static const char *const counts[] = {"rows", "columns", "classes"};
    g_auto(h5_id) root = H5I_INVALID_HID;
    if (file->format == FORMAT_HDF5 && (root = h5_open(file->path, error)) < 0)
        return false;
    g_autofree char *kind = root < 0 ? NULL : h5_get_text(root, "kind");
    json_object_set_new(metrics, "kind", json_string(profile_kind_name(DATA_MODEL)));
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        int64_t count;
        if (g_strcmp0(kind, "model") != 0 || !h5_get_integer(root, counts[i], &count))
            return error_fail(error, "%s: this is not a model; give the output `model` of a `train` stage",
                              file->path);
        set_integer(metrics, counts[i], count);
    }
    return true;
}

/* The converter prints nothing but the cause of a failure, which becomes this task's error. */
static bool convert(const char *path, const char *label, GError **error)
{
    g_autofree char *program = program_path("convert");
    char *arguments[] = {program, (char *)path, CONVERTED, (char *)label, NULL};
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, program, "start it");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int failure = posix_spawn(&child, program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    g_autoptr(GString) message = g_string_new(NULL);
    char block[1024];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(ends[0], block, sizeof block))) > 0;)
        g_string_append_len(message, block, size);
    close(ends[0]);
    errno = failure;
    if (failure || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(error, program, "run it");
    if (WIFSIGNALED(status))
        return error_fail(error, "%s: the converter was stopped: %s", path, g_strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0 || error_fail(error, "%s", g_strchomp(message->str));
}

bool analyse_run(const struct job *job, GError **error)
{
    const char *role = settings_text(&job->settings, "role");
    bool full = strcmp(settings_text(&job->settings, "depth"), "full") == 0;
    bool as_labels = strcmp(role, "labels") == 0;
    struct source source = job->inputs[0];
    scoped(file) *file = file_open(source.path, error);
    if (!file)
        return false;
    json_object_set_new(job->metrics, "format", json_string(file_format_name(file->format)));
    json_object_set_new(job->metrics, "complete", json_boolean(full));
    if (strcmp(role, "model") == 0)
        return describe_model(file, job->metrics, error);
    if (!file_is_text(file) || source.array)
        return describe_dataset(&source, as_labels, full, job->metrics, error);
    if (!full)
        return describe_head(file, source.label, job->metrics, error);
    if (!convert(source.path, source.label, error))
        return false;
    source.path = CONVERTED;
    return describe_dataset(&source, as_labels, full, job->metrics, error);
}
