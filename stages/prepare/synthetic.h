/* Made-up datasets. They take only arithmetic and square roots, which round the same on every machine. */
#pragma once

#include "stages/compute/random.h"

/* A state for one part of a dataset, which can then be made on its own. */
static inline uint64_t synthetic_state(uint64_t seed, int64_t part)
{
    uint64_t state = random_next(&seed) + (uint64_t)part;
    return random_next(&state);
}

/* From -1 to 1. */
static inline double synthetic_signed(uint64_t *state)
{
    return 2 * random_unit(state) - 1;
}

/* Nearly normal, with mean 0 and deviation 1: the sum of four uniform numbers. */
static inline double synthetic_normal(uint64_t *state)
{
    uint64_t bits = random_next(state);
    int64_t sum = (int64_t)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
    return (double)(sum - 2 * 0xffff) * (1.7320508075688772 / 0x10000);
}

/* An airborne scan without its ground: square plots, each with a roof or a tree and some stray returns. */
#define CLOUD_PLOT_WIDTH 20.0 /* metres */
#define CLOUD_DENSITY 10.0    /* points on a square metre of an object */

struct cloud {
    uint64_t seed;
    int64_t points, plots;
};

struct cloud cloud_plan(int64_t points, uint64_t seed);

/* Points [first, first + count), as x, y, z. The label is the plot's number, or -1 for a stray return. */
void cloud_fill(const struct cloud *cloud, int64_t first, int64_t count, double *values, int32_t *labels);

/* Fields of several crops, as reflectance times 10,000. */
struct scene {
    uint64_t seed;
    int64_t height, width, bands, classes;
    double field; /* a field's usual width, in pixels */
};

/* The scene is about square, and has up to a line more than `pixels` where no shape has just that many. */
struct scene scene_plan(int64_t pixels, int64_t bands, int64_t classes, uint64_t seed);

/* Pixels [first, first + count). Labels start at 1, and are 0 on the fields' borders. */
void scene_fill(const struct scene *scene, int64_t first, int64_t count, double *values, int32_t *labels);
