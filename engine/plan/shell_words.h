/* The literal words of a shell script: those that no expansion takes part in. */
#pragma once

#include <glib.h>

/* Adds the words without their quotes, also from inside $(...), and for --option=WORD also that WORD. What
 * output is redirected to goes to `targets`. Comments and here-documents have no words. Any text is accepted:
 * finding its errors is left to the shell. */
void shell_words(const char *script, GPtrArray *words, GPtrArray *targets);
