/* Starts tasks. */
#include "schedulers/worker/process.h"

#include "workflows/model/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static bool make_folders(const struct attempt *attempt, const char *workdir, GError **error)
{
    g_autofree char *folder = path_join(workdir, attempt->folder);
    if (!folder_make(folder, error))
        return false;
    for (guint i = 0; i < attempt->outputs->len; i++) {
        const struct artifact *output = &g_array_index(attempt->outputs, struct artifact, i);
        g_autofree char *path = path_join(folder, output->path);
        if (output->role == ROLE_FOLDER ? !folder_make(path, error)
                                        : strchr(output->path, '/') && !folder_make_above(path, error))
            return false;
    }
    return true;
}

/* Where another run is busy with the same task, this attempt gets a checkpoint folder of its own. */
static bool claim_checkpoint(struct process *process, struct attempt *attempt, const char *workdir,
                             GError **error)
{
    g_autofree char *path = path_join(workdir, attempt->checkpoint);
    if (!folder_make(path, error))
        return false;
    process->checkpoint = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(process->checkpoint, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        g_free(attempt->checkpoint);
        attempt->checkpoint = g_strconcat(attempt->folder, ".checkpoint", NULL);
        g_free(path);
        path = path_join(workdir, attempt->checkpoint);
        if (!folder_make(path, error))
            return false;
    }
    g_ptr_array_add(process->launch->environment, g_strconcat("MSAFLOW_CHECKPOINT=", path, NULL));
    return true;
}

/* Also moves into the task's folder: posix_spawn cannot, in the C libraries of older clusters. */
static bool prepare(struct process *process, const char *workdir, GError **error)
{
    struct launch *launch = process->launch;
    struct attempt *first = launch->attempts->pdata[0];
    for (guint i = 0; i < launch->attempts->len; i++)
        if (!make_folders(launch->attempts->pdata[i], workdir, error))
            return false;
    if (first->checkpoint && !claim_checkpoint(process, first, workdir, error))
        return false;
    g_autofree char *folder = path_join(workdir, first->folder);
    if (chdir(folder) != 0)
        return error_system(error, folder, "enter it");
    g_ptr_array_add(launch->environment, g_strconcat("PWD=", folder, NULL));
    g_ptr_array_add(launch->environment,
                    g_strconcat("MSAFLOW_METRICS=", folder, "/" ATTEMPT_METRICS_FILE, NULL));
    for (guint i = 0; i + 1 < launch->links->len; i += 2)
        if (!link_make(launch->links->pdata[i + 1], launch->links->pdata[i], error))
            return false;
    return true;
}

static bool same_name(const char *one, const char *other)
{
    while (*one == *other && *one && *one != '=')
        one++, other++;
    return *one == '=' && *other == '=';
}

/* Borrows the texts. */
static char **merge_environment(const GPtrArray *inherited, const GPtrArray *own)
{
    char **merged = g_new(char *, inherited->len + own->len + 1), **end = merged + own->len;
    memcpy(merged, own->pdata, own->len * sizeof *merged);
    for (guint i = 0; i < inherited->len; i++) {
        guint j = 0;
        while (j < own->len && !same_name(inherited->pdata[i], own->pdata[j]))
            j++;
        if (j == own->len)
            *end++ = inherited->pdata[i];
    }
    *end = NULL;
    return merged;
}

/* It prints into a pipe and not into the log, which `> /dev/stderr` would truncate. */
static bool spawn(struct process *process, const GPtrArray *environment, GError **error)
{
    GPtrArray *command = process->launch->command;
    g_ptr_array_add(command, NULL);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(error, command->pdata[0], "start it");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    g_autofree char **variables = merge_environment(environment, process->launch->environment);
    int failure = posix_spawn(&process->id, command->pdata[0], &actions, &attributes, (char **)command->pdata,
                              variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    process->output = ends[0];
    errno = failure;
    return !failure || error_system(error, command->pdata[0], "start it");
}

struct process *process_start(struct launch *launch, const char *workdir, const GPtrArray *environment)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){.launch = launch, .output = -1, .checkpoint = -1};
    g_autoptr(GError) error = NULL;
    if (!prepare(process, workdir, &error) || !spawn(process, environment, &error)) {
        process->id = 0;
        process_fail(process, OUTCOME_FAILED, error->message);
    }
    return process;
}

void process_free(struct process *process)
{
    if (process->output >= 0)
        close(process->output);
    if (process->checkpoint >= 0)
        close(process->checkpoint);
    launch_free(process->launch);
    g_free(process);
}

void process_fail(struct process *process, enum outcome outcome, const char *message)
{
    for (guint i = 0; i < process->launch->attempts->len; i++) {
        struct attempt *attempt = process->launch->attempts->pdata[i];
        if (attempt->outcome == OUTCOME_RUNNING)
            attempt_fail(attempt, outcome, "%s", message);
    }
}
