/* For a process that must outlast its children when all of them get SIGTERM. */
#pragma once

#include <stdbool.h>

/* From now on, the signal is only noted. Children get it as usual. */
void termination_defer(void);
bool termination_is_asked(void);
