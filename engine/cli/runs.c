/* msaflow runs. */
#include "engine/cli/summary.h"
#include "workflows/model/units.h"

static bool runs(const struct options *options, GError **error)
{
    scoped(workspace) *workspace = workspace_new();
    if (!workspace_open(workspace, options->workdir, CATALOG_IF_ANY, error))
        return false;
    g_autoptr(GPtrArray) found = runs_list(workspace->catalog);
    if (!catalog_check(workspace->catalog, error))
        return false;
    scoped(table) *table = table_new();
    table_add_row(table, WORDS("RUN", "WORKFLOW", "STATE", "STARTED", "TIME", "SET"));
    for (guint i = 0; i < found->len; i++) {
        const struct run *run = found->pdata[i];
        json_auto_t *summary = summary_run(run);
        const json_t *seconds = json_object_get(summary, "seconds");
        g_autofree char *started = g_strdelimit(g_strndup(json_get_text(summary, "started"), 19), "T", ' ');
        g_autofree char *assignments = run->assignments ? g_strjoinv(" ", run->assignments) : g_strdup("");
        if (options->json)
            json_print_element(summary, i);
        else
            table_add_row(table,
                          WORDS(json_get_text(summary, "id"), run->workflow, run->state, started,
                                json_is_number(seconds) ? units_time(json_number_value(seconds)).text : "",
                                assignments));
    }
    if (options->json)
        json_end_array(found->len);
    else if (found->len)
        table_print(table, stdout);
    else
        fprintf(stderr, "There are no runs in %s.\n", options->workdir);
    return true;
}

const struct command command_runs = {"runs", "", "List the runs of a work folder, the latest first",
                                     TAKES_WORKDIR, runs};
