/* Builds commands and environments. Users' values travel in variables and arguments, never as code. */
#include "engine/run/launch.h"

#include "engine/plan/named_files.h"
#include "engine/run/analysis.h"
#include "workflows/model/files.h"
#include "workflows/model/program.h"

#include <inttypes.h>

#define add_formatted(array, ...) g_ptr_array_add(array, g_strdup_printf(__VA_ARGS__))

static struct attempt *make_attempt(struct engine *engine, const struct task *task,
                                    const struct reservation *reservation, const char *folder)
{
    const struct stage *stage = task->family->stage;
    const struct binding *binding = engine->binding;
    struct attempt *attempt = attempt_new();
    attempt->folder = g_strdup(folder);
    attempt->run = engine->run->id;
    attempt->stage = g_strdup(stage->name);
    attempt->member = task->member;
    attempt->number = task->attempts + 1;
    attempt->key = binding->key;
    attempt->recipe = g_strdup(binding->recipe->str);
    attempt->module = g_strdup(reservation->module->name);
    attempt->device = g_strdup(stage->command && reservation->gpus ? "cuda" : "cpu");
    attempt->cores = reservation->cores;
    attempt->checkpoint = store_checkpoint(binding->key);
    for (guint i = 0; i < binding->inputs->len; i++)
        artifacts_add(attempt->inputs, &g_array_index(binding->inputs, struct artifact, i));
    for (const struct output *output = stage->outputs; output < stage->outputs + stage->output_count;
         output++)
        artifacts_add(attempt->outputs, &(struct artifact){.role = output->folder     ? ROLE_FOLDER
                                                                   : output->optional ? ROLE_OPTIONAL_FILE
                                                                                      : ROLE_FILE,
                                                           .name = (char *)output->name,
                                                           .path = (char *)output->file});
    return attempt;
}

/* On this machine, the GPUs are those that the caller can see. */
static char *visible_gpus(const struct reservation *reservation)
{
    const char *inherited =
        reservation->gpus && !reservation->module->hosts[0] ? g_getenv("CUDA_VISIBLE_DEVICES") : NULL;
    g_auto(GStrv) names = g_strsplit(inherited ? inherited : "", ",", -1);
    GString *text = g_string_new("CUDA_VISIBLE_DEVICES=");
    for (uint64_t rest = reservation->gpus; rest; rest &= rest - 1) {
        guint index = (guint)__builtin_ctzll(rest);
        if (index < g_strv_length(names))
            g_string_append(text, names[index]);
        else
            g_string_append_printf(text, "%u", index);
        g_string_append(text, rest & (rest - 1) ? "," : "");
    }
    return g_string_free(text, FALSE);
}

static void add_standard_variables(GPtrArray *environment, const struct attempt *attempt,
                                   const struct reservation *reservation)
{
    add_formatted(environment, "MSAFLOW_MODULE=%s", attempt->module);
    add_formatted(environment, "MSAFLOW_DEVICE=%s", attempt->device);
    add_formatted(environment, "MSAFLOW_ATTEMPT=%" PRId64, attempt->number);
    add_formatted(environment, "MSAFLOW_CORES=%d", reservation->cores);
    add_formatted(environment, "OMP_NUM_THREADS=%d", reservation->cores);
    g_ptr_array_add(environment, visible_gpus(reservation));
}

static void add_own_variables(GPtrArray *environment, const struct stage *stage,
                              const struct binding *binding, const char *folder)
{
    for (size_t i = 0; i < stage->in.count; i++)
        add_formatted(environment, "%s=%s", stage->in.items[i].name,
                      g_array_index(binding->in, struct bound, i).text);
    for (size_t i = 0; i < stage->with.count; i++)
        add_formatted(environment, "%s=%s", stage->with.items[i].name,
                      g_array_index(binding->with, struct bound, i).text);
    for (size_t i = 0; i < stage->output_count; i++)
        if (!g_str_equal(stage->outputs[i].name, ATTEMPT_CHECKPOINT))
            add_formatted(environment, "%s=%s/%s", stage->outputs[i].name, folder, stage->outputs[i].file);
}

static void add_builtin(GPtrArray *command, struct engine *engine, const struct task *task,
                        const struct reservation *reservation)
{
    const struct stage *stage = task->family->stage;
    g_ptr_array_add(command, program_path("stage"));
    g_ptr_array_add(command, g_strdup(stage->declaration->name));
    if (stage->declaration->method)
        add_formatted(command, "--method=%s", stage->declaration->method);
    add_formatted(command, "--memory=%" PRId64, reservation->memory);
    for (size_t i = 0; i < stage->in.count; i++) {
        const struct bound *input = &g_array_index(engine->binding->in, struct bound, i);
        g_autofree char *converted = analysis_converted(engine, task, i);
        add_formatted(command, "--in=%s=%s", stage->in.items[i].name, converted ? converted : input->text);
        if (input->array && !converted)
            add_formatted(command, "--array=%s=%s", stage->in.items[i].name, input->array);
    }
    for (size_t i = 0; i < stage->with.count; i++)
        add_formatted(command, "--with=%s=%s", stage->with.items[i].name,
                      g_array_index(engine->binding->with, struct bound, i).text);
}

static void append_quoted(GString *script, const char *before, const char *text, const char *after)
{
    g_autofree char *quoted = text ? g_shell_quote(text) : NULL;
    if (quoted)
        g_string_append_printf(script, "%s%s%s", before, quoted, after);
}

/* The script is one line, and each of the user's parts is evaluated apart, so that bash's messages count
 * lines as the user does, and an open quote in one part cannot swallow the next. */
static char *script_with_setup(const struct engine *engine, const struct stage *stage,
                               const struct module *module, const char *folder, const GPtrArray *builtin)
{
    GString *script = g_string_new("set +u; ");
    append_quoted(script, "cd ", engine->graph->workflow->folder, "; ");
    append_quoted(script, "eval ", module->setup, "; ");
    append_quoted(script, "eval ", stage->setup, "; ");
    append_quoted(script, "cd ", folder, "; set -euo pipefail; ");
    append_quoted(script, "eval ", stage->command, "");
    for (guint i = 0; i < builtin->len; i++)
        append_quoted(script, i ? " " : "exec ", builtin->pdata[i], "");
    return g_string_free(script, FALSE);
}

/* Takes over the script. Without --norc, bash reads ~/.bashrc when it believes that ssh started it. */
static bool use_shell(GPtrArray *command, char *script, const char *name, GError **error)
{
    static const char *bash;
    bash = bash ? bash : g_find_program_in_path("bash");
    const char *const words[] = {bash, "--norc", "-euo", "pipefail", "-c"};
    g_ptr_array_set_size(command, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        g_ptr_array_add(command, g_strdup(words[i]));
    g_ptr_array_add(command, script);
    g_ptr_array_add(command, g_strdup(name));
    return bash || error_fail(error, "cannot find bash on the PATH");
}

struct launch *launch_make(struct engine *engine, const struct task *task,
                           const struct reservation *reservation, const char *folder, GError **error)
{
    const struct stage *stage = task->family->stage;
    g_autofree char *path = path_join(store_workdir(engine->store), folder);
    scoped(launch) *launch = launch_new();
    launch->slot = reservation->slot;
    launch->node = reservation->node;
    launch->memory = reservation->memory;
    launch->gpus = (int64_t)reservation->gpus;
    launch->time_limit = stage->resources.seconds;
    struct attempt *attempt = make_attempt(engine, task, reservation, folder);
    g_ptr_array_add(launch->attempts, attempt);
    add_standard_variables(launch->environment, attempt, reservation);
    for (guint i = 0; i < task->family->named->links->len; i++)
        g_ptr_array_add(launch->links, g_strdup(task->family->named->links->pdata[i]));
    if (stage->command)
        add_own_variables(launch->environment, stage, engine->binding, path);
    else
        add_builtin(launch->command, engine, task, reservation);

    char *script = stage->setup || reservation->module->setup
                       ? script_with_setup(engine, stage, reservation->module, path, launch->command)
                       : g_strdup(stage->command);
    return !script || use_shell(launch->command, script, stage->name, error) ? g_steal_pointer(&launch)
                                                                             : NULL;
}
