/* The table of schedulers, and what they have in common. */
#include "schedulers/scheduler.h"

#include <string.h>
#include <unistd.h>

#define MAX_QUOTED 2000

static const struct scheduler_kind *const kinds[] = {&scheduler_local, &scheduler_mpi};

const char *const *scheduler_names(void)
{
    static const char *names[G_N_ELEMENTS(kinds) + 1];
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        names[i] = kinds[i]->name;
    return names;
}

struct scheduler *scheduler_open(const struct scheduler_settings *settings)
{
    const struct scheduler_kind *const *kind = kinds;
    while (kind + 1 < kinds + G_N_ELEMENTS(kinds) && strcmp((*kind)->name, settings->site->scheduler) != 0)
        kind++;
    struct scheduler *scheduler = g_malloc0((*kind)->size);
    *scheduler = (struct scheduler){*kind, *settings};
    return scheduler;
}

void scheduler_close(struct scheduler *scheduler)
{
    scheduler->kind->close(scheduler);
    g_free(scheduler);
}

double scheduler_real_time(G_GNUC_UNUSED const struct scheduler *scheduler)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

void scheduler_greet(struct scheduler *scheduler, size_t worker)
{
    scoped(launch) *launch = launch_new();
    for (char **variable = environ; *variable; variable++)
        g_ptr_array_add(launch->environment, g_strdup(*variable));
    g_autofree char *files = g_strdup_printf("%s-%zu", scheduler->settings.files, worker);
    struct message hello = {MESSAGE_HELLO, MESSAGE_VERSION, (char *)scheduler->settings.workdir, files,
                            NULL,          launch};
    scheduler->kind->send(scheduler, worker, &hello);
}

void scheduler_deliver(struct scheduler *scheduler, size_t worker, char *line)
{
    scoped(message) *message = message_parse(line);
    if (message)
        scheduler->settings.receive(scheduler->settings.context, worker, message);
    else
        scheduler_report_lost(scheduler, worker, "it sent a garbled message");
}

char *scheduler_messages_path(const struct scheduler *scheduler)
{
    return g_strdup_printf("%s/%s.messages", scheduler->settings.workdir, scheduler->settings.files);
}

void scheduler_report_lost(struct scheduler *scheduler, size_t worker, const char *cause)
{
    g_autofree char *path = scheduler_messages_path(scheduler), *printed = NULL;
    size_t length = 0;
    g_file_get_contents(path, &printed, &length, NULL);
    g_autofree char *text = length ? g_strdup_printf("%s. %s ends with:\n%s", cause, path,
                                                     g_strchomp(printed + length - MIN(length, MAX_QUOTED)))
                                   : g_strdup(cause);
    scheduler->settings.receive(scheduler->settings.context, worker,
                                &(struct message){.kind = MESSAGE_LOST, .text = text});
}
