/* msaflow inspect. */
#include "engine/cli/cli.h"
#include "engine/cli/output.h"
#include "workflows/language/problems.h"
#include "workflows/model/files.h"
#include "workflows/model/program.h"
#include "workflows/model/units.h"

#include <errno.h>
#include <unistd.h>

#define MAX_LISTED 24

static void print_columns(const json_t *analysis)
{
    const json_t *minima = json_object_get(analysis, "min"),
                 *names = json_object_get(analysis, "column_names");
    scoped(table) *table = table_new();
    table_add_row(table, WORDS("COLUMN", "MIN", "MAX"));
    for (size_t i = 0; i < MIN(json_array_size(minima), MAX_LISTED); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        table_add(table, "%s", name ? name : units_count((int64_t)i + 1).text);
        for (const char *const *end = WORDS("min", "max"); *end; end++) {
            const json_t *value = json_array_get(json_object_get(analysis, *end), i);
            table_add(table, json_is_number(value) ? "%.10g" : "-", json_number_value(value));
        }
        table_end_row(table);
    }
    putchar('\n');
    table_print(table, stdout);
    if (json_array_size(minima) > MAX_LISTED)
        printf("and %zu more columns: see --json\n", json_array_size(minima) - MAX_LISTED);
}

static void print_classes(const json_t *analysis)
{
    scoped(table) *table = table_new();
    table_add_row(table, WORDS("CLASS", "ROWS"));
    const char *name;
    json_t *rows;
    json_object_foreach (json_object_get(analysis, "classes"), name, rows)
        table_add_row(table, WORDS(name, units_count(json_integer_value(rows)).text));
    putchar('\n');
    table_print(table, stdout);
}

/* Every other scale, from where rows have neighbours to where they have thousands. */
static void print_density(const json_t *density)
{
    scoped(table) *table = table_new();
    table_add_row(table, WORDS("RADIUS", "MEAN NEIGHBOURS"));
    size_t i;
    const json_t *radius;
    json_array_foreach (json_object_get(density, "radius"), i, radius) {
        double neighbours = json_number_value(json_array_get(json_object_get(density, "neighbours"), i));
        if (neighbours < 1.5 || neighbours > 5000)
            continue;
        table_add(table, "%.3g", json_number_value(radius));
        table_add(table, "%.0f", neighbours);
        table_end_row(table);
    }
    putchar('\n');
    table_print(table, stdout);
}

static void print_text(const char *name, const json_t *analysis)
{
    printf("%s: %s (%s), ", name, json_get_text(analysis, "kind"), json_get_text(analysis, "format"));
    if (json_get_integer(analysis, "height"))
        printf("%s x %s pixels, ", units_count(json_get_integer(analysis, "height")).text,
               units_count(json_get_integer(analysis, "width")).text);
    printf("%s rows, %s columns", units_count(json_get_integer(analysis, "rows")).text,
           units_count(json_get_integer(analysis, "columns")).text);
    printf(json_get_integer(analysis, "invalid") ? ", %s rows with missing values\n" : "\n",
           units_count(json_get_integer(analysis, "invalid")).text);
    if (json_array_size(json_object_get(analysis, "min")))
        print_columns(analysis);
    if (json_object_size(json_object_get(analysis, "classes")))
        print_classes(analysis);
    if (g_str_equal(json_get_text(analysis, "kind"), "points"))
        print_density(json_object_get(analysis, "density"));
}

/* In a folder of its own, since it may convert the file. */
static json_t *analyse(const char *path, const char *array, const char *label, GError **error)
{
    g_autofree char *folder = g_dir_make_tmp("msaflow-XXXXXX", error), *printed = NULL, *complaint = NULL;
    if (!folder)
        return NULL;
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "MSAFLOW_METRICS");
    g_auto(GStrv) command = g_new0(char *, 6);
    command[0] = program_path("stage");
    command[1] = g_strdup("analyse");
    command[2] = g_strconcat("--in=data=", path, NULL);
    if (array)
        command[g_strv_length(command)] = g_strconcat("--array=data=", array, NULL);
    if (label)
        command[g_strv_length(command)] = g_strconcat("--with=label=", label, NULL);
    int status;
    bool started = g_spawn_sync(folder, command, environment, G_SPAWN_DEFAULT, NULL, NULL, &printed,
                                &complaint, &status, error);
    path_remove(folder);
    json_t *analysis = started && status == 0 ? json_loads(printed, 0, NULL) : NULL;
    if (started && !analysis)
        (void)(*complaint ? error_fail(error, "%s", g_strchomp(complaint))
                          : error_fail(error, "%s: dataset analysis crashed", path));
    return analysis;
}

static bool inspect(const struct options *options, GError **error)
{
    g_autofree char *path = path_absolute(NULL, options->argument);
    const char *array = path_split_array(path);
    if (access(path, R_OK) != 0)
        return error_invalid(error, "%s: cannot read it: %s", options->argument, g_strerror(errno));
    json_auto_t *analysis = analyse(path, array, options->label, error);
    if (analysis && options->json)
        json_print_document(analysis);
    else if (analysis)
        print_text(options->argument, analysis);
    return analysis;
}

const struct command command_inspect = {
    "inspect", "DATA", "Show a dataset's shape, extent, classes and density", TAKES_LABEL, inspect};
