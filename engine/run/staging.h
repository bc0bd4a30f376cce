/* Chooses the inputs that go through the site's fast store: those that several tasks read. On a site without
 * one, these functions do nothing. */
#pragma once

#include "engine/run/engine.h"

/* Counts the task that the engine's binding holds, which is to run, as a reader of its inputs. */
void staging_note(struct engine *engine, const struct task *task);

/* Puts the program that stages that task's inputs in front of the words of a command. False if there are
 * none. */
bool staging_wrap(GPtrArray *words, struct engine *engine, const struct task *task,
                  const struct module *module);
