/* Reads the rows of a CSV file, once layout.c has found how they lie. */
#include "stages/data/formats/layout.h"
#include "stages/data/formats/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A cell that is remembered for a message. */
struct witness {
    int64_t line;
    char text[24];
};

struct reader {
    struct sheet *sheet;
    const struct layout *layout;
    double *values;
    /* The first number with a decimal point, with a comma, and with a comma that cannot group thousands. */
    struct witness point, comma, decimal_comma;
};

static void witness(struct witness *witness, int64_t line, const char *cell)
{
    if (!witness->line) {
        witness->line = line;
        g_strlcpy(witness->text, cell, sizeof witness->text);
    }
}

static bool could_group_thousands(const char *cell)
{
    cell += *cell == '-' || *cell == '+';
    size_t before = strcspn(cell, ",");
    return before >= 1 && before <= 3 && *cell != '0' && strlen(cell) == before + 4 && !strpbrk(cell, "eE");
}

static bool parse_with_comma(struct reader *reader, int64_t line, const char *cell, double *number)
{
    if (!strchr(cell, ',') || !number_parse(cell, ',', number))
        return false;
    witness(&reader->comma, line, cell);
    if (!reader->decimal_comma.line && !could_group_thousands(cell))
        witness(&reader->decimal_comma, line, cell);
    return true;
}

static bool parse_value(struct reader *reader, int64_t line, const char *cell, double *value)
{
    if (number_parse(cell, '.', value)) {
        if (!reader->point.line && strchr(cell, '.'))
            witness(&reader->point, line, cell);
        return true;
    }
    if (parse_with_comma(reader, line, cell, value))
        return true;
    *value = g_ascii_strcasecmp(cell, "true") == 0 ? 1 : g_ascii_strcasecmp(cell, "false") == 0 ? 0 : NAN;
    return !isnan(*value) || number_is_missing(cell);
}

static bool refuse_cell(const struct reader *reader, const struct record *record, int64_t column,
                        GError **error)
{
    const struct layout *layout = reader->layout;
    g_autofree char *name = layout->names && *layout->names[column] ? g_strdup(layout->names[column])
                                                                    : g_strdup_printf("%" PRId64, column + 1);
    const char *cell = record->cells[column];
    if (layout->roles[column] == COLUMN_EMPTY)
        return sheet_fail(
            reader->sheet, record->line, error,
            "column %s is empty at the top of the file, but holds '%.40s' here; give it a name in "
            "a header, or remove it",
            name, cell);
    if (column != layout->words)
        return sheet_fail(reader->sheet, record->line, error,
                          "'%.40s' in column %s is not a plain number; correct it, or remove the column",
                          cell, name);
    return sheet_fail(reader->sheet, record->line, error,
                      "'%.40s' in column %s is not a number; if that column holds the classes, say `with: "
                      "{label: %s}`, and otherwise remove it",
                      cell, name, name);
}

/* Separators at the end of a line do no harm, whether there are too many or too few. */
static bool has_right_width(const struct layout *layout, const struct record *record)
{
    for (int64_t i = record->count; i < layout->width; i++)
        if (layout->roles[i] != COLUMN_EMPTY)
            return false;
    for (int64_t i = layout->width; i < record->count; i++)
        if (*record->cells[i])
            return false;
    return true;
}

static bool read_row(struct record *record, void *state, GError **error)
{
    struct reader *reader = state;
    const struct layout *layout = reader->layout;
    if (record->line < layout->first_line || layout_is_comment(record))
        return true;
    if (!has_right_width(layout, record))
        return sheet_fail(reader->sheet, record->line, error,
                          "the row has %" PRId64 " value%s, but the table has %" PRId64 " columns%s",
                          record->count, record->count == 1 ? "" : "s", layout->width,
                          record->count < layout->width ? "; is it cut short?" : "");
    char *label = NULL;
    int64_t count = 0;
    for (int64_t i = 0; i < MIN(layout->width, record->count); i++) {
        char *cell = record->cells[i];
        enum column_role role = layout->roles[i];
        if (role == COLUMN_VALUES ? !parse_value(reader, record->line, cell, &reader->values[count++])
                                  : role == COLUMN_EMPTY && *cell)
            return refuse_cell(reader, record, i, error);
        if (role == COLUMN_LABELS)
            label = parse_with_comma(reader, record->line, cell, &(double){0}) ? g_strdelimit(cell, ",", '.')
                                                                               : cell;
    }
    return sheet_add_row(reader->sheet, record->line, reader->values, count, label, error);
}

static bool check_decimal_marks(const struct reader *reader, GError **error)
{
    const struct sheet *sheet = reader->sheet;
    if (reader->comma.line && reader->point.line)
        return sheet_fail(sheet, reader->comma.line, error,
                          "%s has a comma, but %s on line %" PRId64 " has a point; write one kind of decimal "
                          "mark, and no thousands separators",
                          reader->comma.text, reader->point.text, reader->point.line);
    if (reader->comma.line && !reader->decimal_comma.line && sheet->limit == sheet->file->size)
        return sheet_fail(sheet, reader->comma.line, error,
                          "the comma in %s may be a decimal mark or a thousands separator; write decimal "
                          "points, and no thousands separators",
                          reader->comma.text);
    return true;
}

static void name_columns(struct dataset_header *header, const struct layout *layout, const char *label)
{
    GPtrArray *names = g_ptr_array_new();
    for (int64_t i = 0; i < layout->width; i++) {
        if (layout->roles[i] == COLUMN_LABELS)
            header->label_name = g_strdup(label ? label : layout->names ? layout->names[i] : "label");
        if (layout->roles[i] == COLUMN_VALUES && layout->names)
            g_ptr_array_add(names, g_utf8_normalize(layout->names[i], -1, G_NORMALIZE_NFC));
        header->columns += layout->roles[i] == COLUMN_VALUES;
    }
    g_ptr_array_add(names, NULL);
    header->column_names = (char **)g_ptr_array_free(names, names->len == 1);
}

bool csv_read(struct sheet *sheet, const char *label, GError **error)
{
    scoped(layout) *layout = layout_find(sheet, label, error);
    if (!layout)
        return false;
    name_columns(&sheet->header, layout, label);
    g_autofree double *values = g_new(double, (size_t)layout->width + 1);
    struct reader reader = {.sheet = sheet, .layout = layout, .values = values};
    return records_read(sheet, layout->separator, read_row, &reader, error) &&
           check_decimal_marks(&reader, error);
}
