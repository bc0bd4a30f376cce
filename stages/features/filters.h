/* Self-dual attribute profiles: an image, with the shapes removed that fall short of one threshold after
 * another. */
#pragma once

#include "stages/features/shapes.h"

#define FILTERS_LIMIT 96

enum attribute { ATTRIBUTE_AREA, ATTRIBUTE_DEVIATION, ATTRIBUTE_INERTIA, ATTRIBUTES };

struct filter {
    enum attribute attribute;
    double threshold;
};

/* `planes` starts with the image, and gets a filtered one after it for each filter. A removed shape's own
 * pixels take the level of the nearest shape around it that stays. False if memory runs out. */
bool filters_apply(const struct device *device, float *planes, int64_t height, int64_t width,
                   const struct filter *filters, int count);
