/* msaflow run and msaflow resume. */
#include "engine/cli/progress.h"
#include "engine/cli/summary.h"
#include "workflows/model/files.h"

#include <string.h>

static bool carry_out(struct workspace *workspace, const struct options *options, GError **error)
{
    struct progress progress;
    struct watcher watcher = progress_start(&progress);
    struct project project = workspace_project(workspace);
    bool recorded = loop_run(&project, &watcher, error);
    progress_clear(&progress);
    if (!recorded)
        return false;
    g_autofree char *id = g_strdup_printf("%" G_GINT64_FORMAT, workspace->run->id);
    run_free(workspace->run);
    workspace->run = run_find(workspace->catalog, id, error);
    return workspace->run && summary_print(workspace, options, error) &&
           strcmp(workspace->run->state, "done") == 0;
}

static bool run(const struct options *options, GError **error)
{
    scoped(workspace) *workspace = workspace_new();
    scoped(problems) *problems = problems_new();
    return workspace_read_new(workspace, options, problems, error) &&
           workspace_open(workspace, options->workdir, CATALOG_CREATE, error) &&
           carry_out(workspace, options, error);
}

static bool resume(const struct options *options, GError **error)
{
    scoped(workspace) *workspace = workspace_new();
    scoped(problems) *problems = problems_new();
    if (!workspace_find_run(workspace, options, options->argument, error))
        return false;
    struct run *found = workspace->run;
    if (strcmp(found->state, "done") == 0)
        return summary_print(workspace, options, error);
    if (options->site) {
        g_free(found->site);
        found->site = strcmp(options->site, "local") == 0 ? NULL : path_absolute(NULL, options->site);
    }
    return workspace_read(workspace, path_show(found->file), problems, error) &&
           carry_out(workspace, options, error);
}

const struct command command_run = {"run", "FILE", "Run a workflow, reusing what has not changed",
                                    TAKES_SET | TAKES_SITE | TAKES_WORKDIR | TAKES_FORCE, run};

const struct command command_resume = {
    "resume", "[RUN]", "Go on with a failed or interrupted run (default: the latest)", TAKES_WORKDIR, resume};
