/* Copies and moves checkpoint folders. */
#include "schedulers/worker/handover.h"

#include "workflows/model/files.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The task's own process copies, so that a large checkpoint holds up no other slot. What a failed attempt
 * left is newer and stays, unless the mark shows that its copy was cut short. */
static const char copy_script[] =
    "mark=$2/.msaflow-copying; if [[ -e $mark || ! $(ls -A \"$2\") ]]; then touch \"$mark\" &&"
    " cp -RPf --preserve=timestamps --reflink=auto \"$1/.\" \"$2\" && chmod -R u+w \"$2\" &&"
    " find \"$2\" -type f -exec sync {} + && rm \"$mark\" || exit; fi; exec \"${@:3}\"";

static const struct artifact *find_checkpoint(const GArray *artifacts)
{
    for (guint i = 0; i < artifacts->len; i++)
        if (strcmp(g_array_index(artifacts, struct artifact, i).name, ATTEMPT_CHECKPOINT) == 0)
            return &g_array_index(artifacts, struct artifact, i);
    return NULL;
}

void handover_receive(struct process *process, const char *workdir)
{
    const struct attempt *attempt = process->launch->attempts->pdata[0];
    const struct artifact *earlier = find_checkpoint(attempt->inputs);
    if (!earlier)
        return;
    g_autofree char *from = path_absolute(workdir, earlier->path),
                    *to = path_join(workdir, attempt->checkpoint);
    const char *const words[] = {"/usr/bin/env", "bash", "--norc", "-c", copy_script, "msaflow", from, to};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        g_ptr_array_insert(process->launch->command, (int)i, g_strdup(words[i]));
}

/* Without the folder, which the slot's next task may have taken over for being empty, the output stays empty.
 */
void handover_leave(struct process *process, const char *workdir)
{
    const struct attempt *attempt = process->launch->attempts->pdata[0];
    const struct artifact *output = find_checkpoint(attempt->outputs);
    if (!output || process->checkpoint < 0 || attempt->outcome != OUTCOME_RUNNING)
        return;
    g_autofree char *from = path_join(workdir, attempt->checkpoint),
                    *to = g_strjoin("/", workdir, attempt->folder, output->path, NULL);
    g_autoptr(GError) error = NULL;
    if (rename(from, to) != 0) {
        error_set_from_errno(&error, from, "keep it for the next round");
        process_fail(process, OUTCOME_FAILED, error->message);
    }
    close(process->checkpoint);
    process->checkpoint = -1;
}
