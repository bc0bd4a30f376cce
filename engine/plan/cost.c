/* Estimates. */
#include "engine/plan/cost.h"

#include <math.h>

double cost_seconds(const struct task *task, G_GNUC_UNUSED const struct module *module, int cores,
                    G_GNUC_UNUSED bool gpu)
{
    return task->estimate                   ? task->estimate->serial + task->estimate->parallel / cores
           : task->family->mean_seconds > 0 ? task->family->mean_seconds
                                            : (double)NAN;
}

bool cost_prefers(G_GNUC_UNUSED const struct site *site, const struct task *task, size_t part,
                  const struct module *one, const struct module *other)
{
    if (task->family->stage->parts[part].resources.gpus_optional && !one->gpus != !other->gpus)
        return one->gpus;
    return module_is_plainer(one, other);
}
