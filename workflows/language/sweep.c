/* Expands lists, ranges and file patterns. */
#include "workflows/language/sweep.h"

#include "workflows/model/files.h"
#include "workflows/model/units.h"

#include <float.h>
#include <glob.h>
#include <math.h>
#include <string.h>

/* The part of a step by which rounding may carry a range past its end. */
#define SLACK 1e-9

/* Prints 0.3 and not 0.30000000000000004: of a sum, only the digits that its terms had are kept. */
static char *format_value(double value, double scale)
{
    if (fabs(value) < scale * 1e-14 && value != round(value))
        value = 0;
    if (value == round(value) && fabs(value) < 0x1p53)
        return g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)value);
    return g_strdup_printf("%.*g", MAX(1, 15 - (int)ceil(log10(scale / fabs(value)))), value);
}

static bool expand_range(const struct axis *axis, const char *const *texts, GPtrArray *values, GError **error)
{
    bool geometric = axis->kind == AXIS_FACTOR;
    const char *const names[] = {"from", "to", geometric ? "factor" : "step"};
    double numbers[3];
    for (int i = 0; i < 3; i++)
        if (!units_parse_number(texts[i], &numbers[i]))
            return error_invalid(error, "'%s' of %s must be a number, not '%s'", names[i], axis->name,
                                 texts[i]);
    double from = numbers[0], to = numbers[1], by = numbers[2];
    double steps = from == to ? 0 : geometric ? log(to / from) / log(by) : (to - from) / by;
    if (!isfinite(steps) || steps < 0 || (geometric && by <= 0))
        return error_invalid(error, "%s never gets from %s to %s with %s %s", axis->name, texts[0], texts[1],
                             names[2], texts[2]);
    if (steps >= WORKFLOW_MAX_TASKS)
        return error_invalid(error, "%s has more than %s values, which is the limit of a stage's tasks",
                             axis->name, units_count(WORKFLOW_MAX_TASKS).text);
    /* Far from zero, as map coordinates are, the ends themselves are rounded by more than that. */
    double slack = geometric ? SLACK : fmin(SLACK + 2 * DBL_EPSILON * fabs(to / by), 0.5);
    for (int i = 0; i <= steps + slack; i++) {
        double value = geometric ? from * pow(by, i) : from + i * by;
        g_ptr_array_add(values, format_value(value, geometric ? fabs(value) : fmax(fabs(from), fabs(value))));
    }
    return true;
}

static bool expand_files(const struct axis *axis, const char *text, const char *literal, GPtrArray *values,
                         GError **error)
{
    const char *below = literal ? path_below(text, literal) : NULL;
    const char *folder = below ? literal : *text == '/' ? "" : axis->base;
    if (strstr(below ? below : text, "**"))
        return error_invalid(error, "a pattern cannot have **: write */ for each level of folders");
    g_autoptr(GString) escaped = g_string_new(NULL);
    for (const char *letter = folder; *letter; letter++)
        g_string_append_printf(escaped, "%s%c", strchr("*?[]{}\\", *letter) ? "\\" : "", *letter);
    g_autofree char *pattern = path_absolute(escaped->str, below ? below : text);
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        g_ptr_array_add(values, g_strdup(found.gl_pathv[i]));
    globfree(&found);
    return values->len > 0 || error_invalid(error, "no file matches %s", pattern);
}

GPtrArray *sweep_values(const struct axis *axis, const char *const *texts, const char *literal,
                        GError **error)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func(g_free);
    if (axis->kind == AXIS_LIST)
        for (size_t i = 0; i < axis->count; i++)
            g_ptr_array_add(values,
                            axis->files ? path_absolute(axis->items[i].base, texts[i]) : g_strdup(texts[i]));
    else if (axis->kind == AXIS_FILES ? !expand_files(axis, texts[0], literal, values, error)
                                      : !expand_range(axis, texts, values, error))
        return NULL;
    return g_steal_pointer(&values);
}
