/* A worker's journal: a line when each attempt starts and one when it has ended, so that work done without an
 * engine is not lost. The worker holds a lock on it for as long as it lives. */
#pragma once

#include "schedulers/message.h"

#define JOURNAL_SUFFIX ".journal"

/* Returns a descriptor to append whole lines to, or -1. */
int journal_create(const char *path, GError **error);

/* Reading one that may still be growing. */
struct journal;

struct journal *journal_open(const char *path, GError **error);
void journal_close(struct journal *journal);

/* Hands over each new record. Once the worker is gone, the attempts that it never ended are handed over as
 * lost, and *live becomes false. */
bool journal_read(struct journal *journal, void (*take)(void *context, struct attempt *attempt),
                  void *context, bool *live, GError **error);
