/* Chooses an image's training and test pixels so that they keep their distance. */
#pragma once

#include "stages/data/deal.h"

enum side { SIDE_NONE = -1, SIDE_TRAIN, SIDE_TEST, SIDES };

/* Deals blocks, and gives SIDE_NONE to labelled pixels until no test pixel has a training pixel at most `gap`
 * lines and `gap` columns away. Every class gets training pixels. */
void sides_by_blocks(const struct deal *deal, const int32_t *labels, int64_t height, int64_t width,
                     int64_t gap, int32_t *side);
