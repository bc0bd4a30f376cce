/* msaflow check. */
#include "engine/cli/output.h"
#include "engine/cli/workspace.h"

static void print_json(const GArray *found)
{
    json_t *errors = json_array();
    for (guint i = 0; i < found->len; i++) {
        const struct problem *problem = &g_array_index(found, struct problem, i);
        json_array_append_new(errors, json_pack("{so si si so}", "file", json_text(problem->file), "line",
                                                problem->place.line, "column", problem->place.column,
                                                "message", json_text(problem->message)));
    }
    json_auto_t *verdict = json_pack("{sb so}", "valid", found->len == 0, "errors", errors);
    json_print_document(verdict);
}

static bool check(const struct options *options, GError **error)
{
    scoped(workspace) *workspace = workspace_new();
    scoped(problems) *problems = problems_new();
    bool valid = workspace_read_new(workspace, options, problems, error);
    if (options->json)
        print_json(problems->found);
    else if (valid)
        printf("%s is valid: %zu stage%s\n", options->argument, workspace->workflow->stage_count,
               workspace->workflow->stage_count == 1 ? "" : "s");
    return valid;
}

const struct command command_check = {"check", "FILE",
                                      "Report every error in a workflow and its site, and run nothing",
                                      TAKES_SET | TAKES_SITE, check};
