/* A worker's journal: a line when each attempt starts and one when it has ended, so that work done without an
 * engine is not lost. The worker holds a lock on it for as long as it lives. */
#pragma once

#include "schedulers/message.h"

#define JOURNAL_SUFFIX ".journal"

/* Returns a descriptor to append whole lines to, or -1. */
int journal_create(const char *path, GError **error);

/* Whether an engine that cannot reach the worker of this journal wants its tasks ended. */
bool journal_is_stopped(const char *path);

/* Reading one that may still be growing. */
struct journal;

struct journal *journal_open(const char *path, GError **error);
void journal_close(struct journal *journal);

/* Hands over each new record. Once the worker is gone, the attempts that it never ended are handed over as
 * lost, and *live becomes false. */
typedef void journal_taker(void *context, struct attempt *attempt, const struct launch *launch);
bool journal_read(struct journal *journal, journal_taker *take, void *context, bool *live, GError **error);

/* Asks its worker to end its tasks. */
void journal_stop(const struct journal *journal);
