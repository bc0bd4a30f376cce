/* The memory that the SVM's stages take, for their estimates and for sharing out what is left as cache. */
#pragma once

#include "workflows/model/declaration.h"

#define MEBIBYTE (INT64_C(1) << 20)

struct footprint {
    int64_t fixed;      /* the process and the samples */
    int64_t per_model;  /* being trained; each fold has its own */
    int64_t per_cost;   /* beyond a training's first */
    int64_t per_solver; /* a thread that works on a pair of classes, without its cache */
    int64_t per_thread; /* any thread */
    int64_t cache;      /* what a solver usually puts to good use */
    int64_t distances;  /* between all samples, or 0 if they would be of no use */
};

/* The settings are those of `train` or `validate`. */
struct footprint footprint_of_training(const struct settings *settings, const struct profile *data);

/* Inference reads this many rows at a time. */
int64_t footprint_batch_rows(int64_t columns, int64_t classes, int threads);

/* Only `fixed` and `per_thread` apply. */
struct footprint footprint_of_inference(const struct profile *model, const struct profile *data);
