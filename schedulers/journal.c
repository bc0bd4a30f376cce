/* Creates and reads journals. */
#include "schedulers/journal.h"

#include "schedulers/channel.h"
#include "workflows/model/files.h"

#include <fcntl.h>
#include <unistd.h>

#define STOP_SUFFIX ".stop"

struct journal {
    char *path;
    struct channel *lines;
    GHashTable *running; /* folder -> the line that says that it started */
};

int journal_create(const char *path, GError **error)
{
    if (!folder_make_above(path, error))
        return -1;
    int descriptor = lock_take(path, error);
    g_autoptr(GString) line = g_string_new(NULL);
    message_format(&(struct message){.kind = MESSAGE_HELLO, .version = MESSAGE_VERSION}, line);
    if (descriptor >= 0 && descriptor_write(descriptor, line->str, line->len))
        return descriptor;
    if (!*error)
        error_set_from_errno(error, path, "write it");
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

bool journal_is_stopped(const char *path)
{
    g_autofree char *request = g_strconcat(path, STOP_SUFFIX, NULL);
    return access(request, F_OK) == 0;
}

void journal_stop(const struct journal *journal)
{
    g_autofree char *request = g_strconcat(journal->path, STOP_SUFFIX, NULL);
    g_file_set_contents(request, "", 0, NULL);
}

struct journal *journal_open(const char *path, GError **error)
{
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0) {
        error_set_from_errno(error, path, "read it");
        return NULL;
    }
    struct journal *journal = g_new(struct journal, 1);
    *journal = (struct journal){g_strdup(path), channel_new(descriptor),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return journal;
}

void journal_close(struct journal *journal)
{
    channel_close(journal->lines, 0);
    g_hash_table_unref(journal->running);
    g_free(journal->path);
    g_free(journal);
}

static bool read_line(struct journal *journal, char *line, journal_taker *take, void *context, GError **error)
{
    g_autofree char *copy = g_strdup(line);
    scoped(message) *message = message_parse(line);
    if (!message) /* torn by a crash; its attempts count as lost */
        return true;
    if (message->version > MESSAGE_VERSION)
        return error_fail(error, "%s: was written by a newer msaflow; use that one", journal->path);
    GPtrArray *attempts = message->launch->attempts;
    g_ptr_array_set_free_func(attempts, NULL);
    for (guint i = 0; i < attempts->len; i++) {
        struct attempt *attempt = attempts->pdata[i];
        if (attempt->outcome == OUTCOME_RUNNING)
            g_hash_table_insert(journal->running, g_strdup(attempt->folder), g_strdup(copy));
        else
            g_hash_table_remove(journal->running, attempt->folder);
        take(context, attempt, message->launch);
    }
    return true;
}

static void lose_running(struct journal *journal, journal_taker *take, void *context)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, journal->running);
    for (void *folder, *line; g_hash_table_iter_next(&iterator, &folder, &line);
         g_hash_table_iter_remove(&iterator)) {
        scoped(message) *message = message_parse(line);
        GPtrArray *attempts = message->launch->attempts;
        for (guint i = 0; i < attempts->len; i++) {
            struct attempt *attempt = attempts->pdata[i];
            if (!g_str_equal(attempt->folder, folder))
                continue;
            attempts->pdata[i] = attempt_new();
            attempt_fail(attempt, OUTCOME_LOST, "its worker ended");
            take(context, attempt, message->launch);
        }
    }
}

bool journal_read(struct journal *journal, journal_taker *take, void *context, bool *live, GError **error)
{
    /* Asked first, so that a worker's last lines are read before it counts as gone. */
    *live = lock_is_held(journal->path);
    while (channel_fill(journal->lines))
        for (char *line; (line = channel_line(journal->lines));)
            if (!read_line(journal, line, take, context, error))
                return false;
    if (!*live)
        lose_running(journal, take, context);
    return true;
}
