/* Notes SIGTERM. */
#include "schedulers/termination.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t asked;

static void note(int number)
{
    asked = number;
}

void termination_defer(void)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
}

bool termination_is_asked(void)
{
    return asked;
}
