/* A result must outlive the tier, even if the task made it with `ln -s "$data" "$out"`. */
#pragma once

#include "schedulers/tier/staged.h"

/* Turns the symbolic links in the folder that lead to these copies towards their originals. */
bool relink_folder(const char *folder, const struct staged *copies, size_t count);
