/* msaflow site calibrate. */
#pragma once

#include "engine/cli/cli.h"

bool calibrate_site(const struct options *options, GError **error);
