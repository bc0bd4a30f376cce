/* Two sweeps, down and up, so that the time does not grow with the gap. */
#include "stages/prepare/gap.h"

/* covered[x] is the last step of the sweep at which column x is still near a training pixel. */
static void cover(const int32_t *line, int64_t width, int64_t gap, int64_t until, int64_t *covered)
{
    for (int64_t x = 0, next = 0; x < width; x++)
        if (line[x] == SIDE_TRAIN)
            for (next = next > x - gap ? next : x - gap; next <= x + gap && next < width; next++)
                covered[next] = until;
}

int64_t gap_clear(int32_t *side, int64_t height, int64_t width, int64_t gap, int64_t *scratch)
{
    int64_t dropped = 0;
    for (int upward = 0; upward < 2; upward++) {
        for (int64_t x = 0; x < width; x++)
            scratch[x] = -1;
        for (int64_t step = 0; step < height; step++) {
            int32_t *line = side + (upward ? height - 1 - step : step) * width;
            cover(line, width, gap, step + gap, scratch);
            for (int64_t x = 0; x < width; x++)
                if (line[x] == SIDE_TEST && scratch[x] >= step) {
                    line[x] = SIDE_NONE;
                    dropped++;
                }
        }
    }
    return dropped;
}
