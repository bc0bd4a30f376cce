/* Keeps an image's test pixels away from its training pixels. */
#pragma once

#include <stdint.h>

enum side { SIDE_NONE = -1, SIDE_TRAIN, SIDE_TEST, SIDES };

/* Gives SIDE_NONE to each test pixel that has a training pixel at most `gap` lines and `gap` columns away,
 * and says how many those were. `scratch` has room for one line. */
int64_t gap_clear(int32_t *side, int64_t height, int64_t width, int64_t gap, int64_t *scratch);
