/* msaflow-stage: runs one task of a built-in stage in the current folder.
 *
 *   msaflow-stage cluster --method dbscan --in data=cloud.las --with eps=1 --with min_points=5
 *
 * The metrics go to the file that MSAFLOW_METRICS names, or else to standard output. */
#include "stages/registry.h"
#include "stages/runner.h"

#include <omp.h>
#include <string.h>

#define DEFAULT_MEMORY (INT64_C(4) << 30)

static bool (*const runners[])(const struct job *, GError **) = {
#define STAGE(name) name##_run,
#include "stages/stages.def"
#undef STAGE
};

static struct {
    char *method, **inputs, **arrays, **values;
    gint64 memory;
} options = {.memory = DEFAULT_MEMORY};

/* File name options are passed on byte for byte, whatever the locale. */
static const GOptionEntry entries[] = {
    {"method", 0, 0, G_OPTION_ARG_FILENAME, &options.method, "The stage's method", "NAME"},
    {"in", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.inputs, "An input", "NAME=PATH"},
    {"array", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.arrays, "The array to read in it", "NAME=ARRAY"},
    {"with", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.values, "A parameter", "NAME=VALUE"},
    {"memory", 0, 0, G_OPTION_ARG_INT64, &options.memory, "The memory that it may use", "BYTES"},
    {0},
};

static const char *find_value(char **pairs, const char *name)
{
    size_t length = strlen(name);
    for (; pairs && *pairs; pairs++)
        if (strncmp(*pairs, name, length) == 0 && (*pairs)[length] == '=')
            return *pairs + length + 1;
    return NULL;
}

static bool fill_job(struct job *job, const struct declaration *declaration, GError **error)
{
    settings_init(&job->settings, declaration);
    for (const struct parameter *parameter = declaration->parameters; parameter->name; parameter++) {
        const char *text = find_value(options.values, parameter->name);
        if (!text && parameter->required)
            return error_invalid(error, "%s needs a value for %s", declaration->name, parameter->name);
        if (text && !settings_set(&job->settings, parameter->name, text, error))
            return false;
    }
    for (size_t i = 0; declaration->inputs[i].name; i++) {
        const char *name = declaration->inputs[i].name;
        job->inputs[i] = (struct source){.path = find_value(options.inputs, name),
                                         .array = find_value(options.arrays, name),
                                         .label = find_value(options.values, "label")};
        if (!job->inputs[i].path && !declaration->inputs[i].optional)
            return error_invalid(error, "%s needs the input %s", declaration->name, name);
    }
    return true;
}

static bool write_metrics(const json_t *metrics, GError **error)
{
    const char *path = g_getenv("MSAFLOW_METRICS");
    int status = path ? json_dump_file(metrics, path, JSON_COMPACT) : json_dumpf(metrics, stdout, 0);
    return status == 0 || error_system(error, path ? path : "standard output", "write the metrics");
}

static bool run(const char *name, GError **error)
{
    for (size_t i = 0; registry_declarations[i]; i++) {
        const struct declaration *declaration = registry_declarations[i];
        if (g_strcmp0(declaration->name, name) != 0 ||
            (options.method && g_strcmp0(declaration->method, options.method) != 0))
            continue;
        json_auto_t *metrics = json_object();
        struct job job = {.device = &device_cpu, .memory = options.memory, .metrics = metrics};
        return fill_job(&job, declaration, error) && runners[i](&job, error) && write_metrics(metrics, error);
    }
    return error_invalid(error, "msaflow-stage: no such stage or method");
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GOptionContext) context = g_option_context_new("STAGE");
    g_option_context_add_main_entries(context, entries, NULL);
    /* A site file may promise more cores than the hardware has, and the surplus would only spin. */
    omp_set_num_threads(MIN(omp_get_max_threads(), omp_get_num_procs()));
    if (!g_option_context_parse(context, &argc, &argv, &error) || !run(argv[1], &error))
        return error_report(error);
    return 0;
}
