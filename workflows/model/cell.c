/* Writes users' text into CSV. */
#include "workflows/model/cell.h"

#include "workflows/model/units.h"

#include <string.h>

/* Some spreadsheets drop leading space first, and some take the full-width signs for the plain ones. */
static bool is_formula(const char *text)
{
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    const char *start = text + strspn(text, " \t\r\n");
    double number;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (g_str_has_prefix(start, signs[i]))
            return start[strlen(signs[i])] && !units_parse_number(start, &number);
    return false;
}

void cell_append(GString *table, const char *text, char end)
{
    bool quoted = text[strcspn(text, ",;\t\"\r\n")];
    if (quoted)
        g_string_append_c(table, '"');
    if (is_formula(text))
        g_string_append_c(table, '\'');
    for (; *text; text++)
        g_string_append_len(table, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    if (quoted)
        g_string_append_c(table, '"');
    g_string_append_c(table, end);
}
