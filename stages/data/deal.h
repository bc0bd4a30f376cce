/* Deals rows out to sides, such as training and test or the folds of a cross-validation, so that each side
 * gets its share of every class. The same seed always gives the same deal. */
#pragma once

#include "stages/data/dataset.h"

#define DEAL_DEFAULT_GAP 4

struct deal {
    int sides;
    const double *shares; /* one for each side; they add up to 1 */
    uint64_t seed;
};

/* Row by row, at random. Unlabelled rows are dealt like one more class, or else get the side -1. */
void deal_rows(const struct deal *deal, const int32_t *labels, int64_t rows, bool unlabelled_too,
               int32_t *side);

/* An image in square blocks, wide enough that test pixels remain beyond a gap of that many pixels.
 * Unlabelled pixels get the side -1. A side stays empty only if the labelled pixels are too few. */
void deal_blocks(const struct deal *deal, const int32_t *labels, int64_t height, int64_t width, int64_t gap,
                 int32_t *side);
