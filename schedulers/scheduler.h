/* How tasks reach hardware. A scheduler starts each module's workers, carries messages to and from them, and
 * supplies the clock. It knows nothing of what the tasks do. */
#pragma once

#include "schedulers/message.h"
#include "workflows/model/site.h"

struct scheduler_settings {
    const struct site *site;
    const char *workdir;
    const char *files; /* how the names of workers' files begin, relative to the work folder */
    int wake;          /* a descriptor that ends a wait when it is readable */
    /* Called during a wait. It may take over the message's launch, leaving NULL. A worker that is gone for
     * any reason gives a last MESSAGE_LOST. */
    void (*receive)(void *context, size_t worker, struct message *message);
    void *context;
};

/* Each kind of scheduler begins its own struct with this one. */
struct scheduler {
    const struct scheduler_kind *kind;
    struct scheduler_settings settings;
};

struct scheduler_kind {
    const char *name;
    size_t size;
    /* Makes sure that a worker is running or on its way. Messages may be sent to it at once. */
    bool (*acquire)(struct scheduler *scheduler, size_t worker, GError **error);
    void (*send)(struct scheduler *scheduler, size_t worker, const struct message *message);
    /* Delivers messages for up to that long, and returns as soon as there were any. */
    void (*wait)(struct scheduler *scheduler, double seconds);
    double (*now)(const struct scheduler *scheduler);
    /* Workers finish their running tasks alone, and then leave. */
    void (*close)(struct scheduler *scheduler);
};

extern const struct scheduler_kind scheduler_local, scheduler_mpi;

/* The default comes first, and NULL last. */
const char *const *scheduler_names(void);

/* Starts nothing yet. */
struct scheduler *scheduler_open(const struct scheduler_settings *settings);
void scheduler_close(struct scheduler *scheduler);

/* For the schedulers themselves. */

double scheduler_real_time(const struct scheduler *scheduler);
void scheduler_greet(struct scheduler *scheduler, size_t worker);
void scheduler_deliver(struct scheduler *scheduler, size_t worker, char *line);

/* Where workers and their launchers print. The caller frees the path. */
char *scheduler_messages_path(const struct scheduler *scheduler);
void scheduler_report_lost(struct scheduler *scheduler, size_t worker, const char *cause);
