/* Measures shapes, and filters an image by those measures. */
#include "stages/features/filters.h"

#include <math.h>
#include <stdlib.h>

/* Sums over a shape's pixels. Values count from its own level, which keeps small deviations exact. */
struct moments {
    double area, value, square, x, y, distance;
};

static void measure(const struct shapes *shapes, struct moments *moments)
{
    for (int64_t y = 0, pixel = 0; y < shapes->height; y++)
        for (int64_t x = 0; x < shapes->width; x++, pixel++) {
            if (shapes->of_pixel[pixel] < 0)
                continue;
            struct moments *own = &moments[shapes->of_pixel[pixel]];
            own->area++;
            own->x += (double)x;
            own->y += (double)y;
            own->distance += (double)(x * x + y * y);
        }
    for (int32_t i = shapes->count - 1; i > 0; i--) {
        struct moments own = moments[i], *outer = &moments[shapes->parent[i]];
        double step = (double)shapes->level[i] - shapes->level[shapes->parent[i]];
        outer->area += own.area;
        outer->value += own.value + own.area * step;
        outer->square += own.square + step * (2 * own.value + own.area * step);
        outer->x += own.x;
        outer->y += own.y;
        outer->distance += own.distance;
    }
}

static bool stays(const struct moments *own, struct filter filter)
{
    double area = own->area, least = filter.threshold;
    if (filter.attribute == ATTRIBUTE_AREA)
        return area >= least;
    if (filter.attribute == ATTRIBUTE_DEVIATION)
        return own->square * area - own->value * own->value >= least * least * area * area;
    return own->distance * area - own->x * own->x - own->y * own->y >= least * area * area * area;
}

bool filters_apply(const struct device *device, float *planes, int64_t height, int64_t width,
                   const struct filter *filters, int count)
{
    scoped(shapes) *shapes = shapes_build(device, planes, height, width);
    if (!shapes)
        return false;
    struct moments *moments = calloc((size_t)shapes->count, sizeof *moments);
    float *level = malloc((size_t)shapes->count * sizeof *level);
    bool enough = moments && level;
    if (enough)
        measure(shapes, moments);
    for (const struct filter *filter = filters; enough && filter < filters + count; filter++) {
        for (int32_t i = 0; i < shapes->count; i++)
            level[i] = i == 0 || stays(&moments[i], *filter) ? shapes->level[i] : level[shapes->parent[i]];
        planes += height * width;
        for (int64_t pixel = 0; pixel < height * width; pixel++)
            planes[pixel] = shapes->of_pixel[pixel] < 0 ? NAN : level[shapes->of_pixel[pixel]];
    }
    free(moments);
    free(level);
    return enough;
}
