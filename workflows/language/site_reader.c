/* Reads a site file. */
#include "workflows/language/document.h"
#include "workflows/language/language.h"
#include "workflows/model/arena.h"
#include "workflows/model/files.h"

#include <string.h>

#define MAX_COUNT 100000

static int read_count(struct problems *problems, const struct node *map, const char *key, int least, int most,
                      int fallback)
{
    const struct node *node = node_get(map, key);
    return text_count(problems, node, node_text(problems, node, key), key, least, most, fallback);
}

static void read_hosts(struct problems *problems, struct site *site, struct module *module,
                       const struct node *hosts)
{
    if (!node_item(hosts, 0))
        return;
    if (strcmp(site->scheduler, "mpi") != 0)
        problems_add(problems, hosts->place, "hosts are reached only with 'scheduler: mpi'");
    module->hosts = arena_array(site->arena, const char *, hosts->count);
    module->host_count = 0;
    for (const struct node *item; (item = node_item(hosts, module->host_count));) {
        const char *host = node_text(problems, item, "a host");
        if (host &&
            (!g_ascii_isalnum(*host) || host[strspn(host, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-")]))
            problems_add(problems, item->place, "'%s' is not a host's name; list several as [a, b]", host);
        module->hosts[module->host_count++] = host;
    }
}

static struct module read_module(struct problems *problems, struct site *site, const struct node *name,
                                 const struct node *node)
{
    struct module module = module_this_machine();
    module.name = name->text;
    if (node_is_name(problems, name, "a module") && strcmp(name->text, "auto") == 0)
        problems_add(problems, name->place, "'auto' cannot name a module: in a workflow it means any module");
    const struct node *map = node_map(
        problems, node, "a module", WORDS("nodes", "cores", "memory", "gpus", "hosts", "time", "setup"),
        WORDS("partition", "gpu_memory", "watts", "price", "options", "prefix"));
    read_hosts(problems, site, &module, node_get(map, "hosts"));
    module.nodes = read_count(problems, map, "nodes", 1, MAX_COUNT, (int)module.host_count);
    module.host_count = MIN(module.host_count, (size_t)module.nodes);
    module.cores = read_count(problems, map, "cores", 1, MAX_COUNT, module.cores);
    module.gpus = read_count(problems, map, "gpus", 0, SITE_MAX_GPUS, 0);
    const struct node *memory = node_get(map, "memory"), *time = node_get(map, "time");
    if (memory)
        module.memory = text_size(problems, memory, node_text(problems, memory, "memory"), "memory");
    module.seconds = text_time(problems, time, node_text(problems, time, "time"), "time");
    module.setup = node_text(problems, node_get(map, "setup"), "setup");
    return module;
}

static void read_site(struct problems *problems, struct site *site, const struct node *root,
                      const char *const *schedulers)
{
    const struct node *map = node_map(problems, root, "a site", WORDS("scheduler", "objective", "modules"),
                                      WORDS("account", "coschedule", "fast_store"));
    const struct node *scheduler = node_get(map, "scheduler"), *objective = node_get(map, "objective");
    site->scheduler = schedulers[text_choice(problems, scheduler, node_text(problems, scheduler, "scheduler"),
                                             "scheduler", schedulers, WORDS("slurm", "simulated"))];
    text_choice(problems, objective, node_text(problems, objective, "objective"), "objective", WORDS("time"),
                WORDS("energy", "cost"));

    const struct node *modules = node_map(problems, node_get(map, "modules"), "modules", NULL, NULL);
    if (modules->count == 0)
        problems_add(problems, root->place, "a site needs modules, such as 'modules: {cm: {cores: 24}}'");
    site->modules = arena_array(site->arena, struct module, modules->count);
    for (; site->module_count < modules->count; site->module_count++) {
        struct module *module = &site->modules[site->module_count];
        *module = read_module(problems, site, modules->keys[site->module_count],
                              modules->values[site->module_count]);
        module->first_worker = site->worker_count;
        site->worker_count += module->host_count;
    }
}

struct site *site_read(const char *file, const char *const *schedulers, struct problems *problems)
{
    guint before = problems->found->len;
    scoped(site) *site = g_new0(struct site, 1);
    site->arena = arena_new();
    site->path = arena_keep(site->arena, path_absolute(NULL, file));
    problems->file = file;
    const char *text;
    const struct node *root = document_read(problems, site->arena, &text);
    if (root)
        read_site(problems, site, root, schedulers);
    return problems->found->len == before ? g_steal_pointer(&site) : NULL;
}
