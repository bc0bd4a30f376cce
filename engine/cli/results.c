/* msaflow results. */
#include "engine/cli/energy.h"
#include "engine/cli/summary.h"
#include "workflows/model/units.h"

#include <string.h>

struct sheet {
    json_t *params, *metrics, *outputs; /* the columns, as the keys of objects */
    struct table *table;
};

static void print_row(void *count, json_t *task, G_GNUC_UNUSED const struct attempt *attempt)
{
    json_print_element(task, (*(size_t *)count)++);
}

static void find_columns(void *context, json_t *task, G_GNUC_UNUSED const struct attempt *attempt)
{
    struct sheet *sheet = context;
    json_object_update_missing(sheet->params, json_object_get(task, "params"));
    json_object_update_missing(sheet->metrics, json_object_get(task, "metrics"));
    json_object_update_missing(sheet->outputs, json_object_get(task, "outputs"));
}

static void add_value(struct table *table, const json_t *value)
{
    g_autofree char *text = value_show(value);
    table_add(table, "%s", text);
}

/* Without a task, the headings. */
static void add_columns(struct table *table, json_t *columns, const json_t *task, const char *group)
{
    const char *name;
    json_t *unused;
    json_object_foreach (columns, name, unused)
        if (!task)
            table_add(table, "%s", name);
        else if (strcmp(group, "outputs") == 0)
            table_add(table, "%s", path_show(json_get_text(json_object_get(task, group), name)));
        else
            add_value(table, json_object_get(json_object_get(task, group), name));
}

static void add_row(void *context, json_t *task, G_GNUC_UNUSED const struct attempt *attempt)
{
    struct sheet *sheet = context;
    struct table *table = sheet->table;
    add_columns(table, sheet->params, task, "params");
    add_columns(table, sheet->metrics, task, "metrics");
    for (const char *const *name = WORDS("mean", "deviation", "count"); *name; name++)
        if (task)
            add_value(table, json_object_get(task, *name));
        else
            table_add(table, "%s", *name);
    const json_t *seconds = json_object_get(task, "seconds");
    table_add(table, "%s", !task ? "BEST" : json_is_true(json_object_get(task, "best")) ? "*" : "");
    table_add(table, "%s",
              !task                                           ? "STATE"
              : json_is_true(json_object_get(task, "reused")) ? "reused"
                                                              : json_get_text(task, "state"));
    table_add(table, "%s", !task ? "MODULE" : json_get_text(task, "module"));
    table_add(table, "%s",
              !task                     ? "TIME"
              : json_is_number(seconds) ? units_time(json_number_value(seconds)).text
                                        : "");
    const json_t *estimate = json_object_get(task, "estimated_seconds");
    table_add(table, "%s",
              !task                      ? "ESTIMATE"
              : json_is_number(estimate) ? units_time(json_number_value(estimate)).text
                                         : "");
    g_autofree char *energy = energy_show(task);
    table_add(table, "%s", task ? energy : "ENERGY");
    add_columns(table, sheet->outputs, task, "outputs");
    table_add(table, "%s", !task ? "NOTE" : json_get_text(task, "message"));
    table_end_row(table);
}

static void print_table(const struct workspace *workspace, const char *stage)
{
    json_auto_t *params = json_object(), *metrics = json_object(), *outputs = json_object();
    scoped(table) *table = table_new();
    struct sheet sheet = {params, metrics, outputs, table};
    summary_tasks(workspace, stage, TASKS_ALL, -1, find_columns, &sheet);
    add_row(&sheet, NULL, NULL);
    summary_tasks(workspace, stage, TASKS_ALL, -1, add_row, &sheet);
    table_print(table, stdout);
}

static bool results(const struct options *options, GError **error)
{
    scoped(workspace) *workspace = workspace_new();
    if (!workspace_find_stage(workspace, options, error))
        return false;
    if (options->json) {
        size_t count = 0;
        summary_tasks(workspace, options->argument, TASKS_ALL, -1, print_row, &count);
        json_end_array(count);
    } else {
        print_table(workspace, options->argument);
    }
    return catalog_check(workspace->catalog, error);
}

const struct command command_results = {"results", "STAGE",
                                        "Show a stage's tasks: their values, metrics and outputs",
                                        TAKES_WORKDIR | TAKES_RUN, results};
