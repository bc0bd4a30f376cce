/* The table of declarations. */
#include "stages/registry.h"

const struct declaration *const registry_declarations[] = {
#define STAGE(name) &name##_declaration,
#include "stages/stages.def"
#undef STAGE
    NULL,
};
