/* Frees a struct when its variable goes out of scope:  scoped(dataset) *data = dataset_open(...);  */
#pragma once

#define SCOPED_DEFINE(type, destroy)                                                                         \
    static inline void type##_leave_scope(struct type **pointer)                                             \
    {                                                                                                        \
        if (*pointer)                                                                                        \
            destroy(*pointer);                                                                               \
    }

#define scoped(type) __attribute__((cleanup(type##_leave_scope))) struct type
