/* Splits delimited text into records, and counts its lines. */
#include "stages/data/formats/records.h"

#include <csv.h>
#include <string.h>

#define BLOCK_BYTES (1 << 16)

struct splitter {
    const struct sheet *sheet;
    char separator;
    record_visitor *visit;
    void *state;
    struct csv_parser parser;
    GError *error;
    bool stopped, after_return, quotes_seen;
    int64_t line;
    /* The record so far: its cells one after the other, each ended by a zero byte. */
    char *text, **cells;
    size_t used, room, count, cells_room;
};

static void make_room(struct splitter *splitter, size_t size)
{
    splitter->room = 2 * (splitter->used + size);
    char *text = g_malloc(splitter->room);
    if (splitter->used)
        memcpy(text, splitter->text, splitter->used);
    for (size_t i = 0; i < splitter->count; i++)
        splitter->cells[i] = text + (splitter->cells[i] - splitter->text);
    g_free(splitter->text);
    splitter->text = text;
}

static void end_cell(void *bytes, size_t size, void *data)
{
    struct splitter *splitter = data;
    const char *cell = bytes;
    /* libcsv keeps the blanks inside quotes. */
    for (; size && *cell == ' '; size--)
        cell++;
    while (size && cell[size - 1] == ' ')
        size--;
    if (!size && splitter->separator == ' ')
        return;
    if (splitter->used + size >= splitter->room)
        make_room(splitter, size + 1);
    if (splitter->count == splitter->cells_room)
        splitter->cells = g_renew(char *, splitter->cells, splitter->cells_room = 2 * splitter->count + 16);
    char *copy = splitter->cells[splitter->count++] = splitter->text + splitter->used;
    if (size)
        memcpy(copy, cell, size);
    copy[size] = '\0';
    splitter->used += size + 1;
}

static void end_record(int terminator, void *data)
{
    struct splitter *splitter = data;
    struct record record = {splitter->line, (int64_t)splitter->count, splitter->cells};
    splitter->line += !(terminator == '\n' && splitter->after_return && !splitter->count);
    splitter->after_return = terminator == '\r';
    for (size_t i = 0; splitter->quotes_seen && i < splitter->used; i++)
        splitter->line += splitter->text[i] == '\n';
    if (splitter->used > splitter->count && !splitter->stopped)
        splitter->stopped = !splitter->visit(&record, splitter->state, &splitter->error);
    splitter->used = splitter->count = 0;
}

struct splitter *splitter_new(const struct sheet *sheet, char separator, record_visitor *visit, void *state)
{
    struct splitter *splitter = g_new(struct splitter, 1);
    *splitter =
        (struct splitter){.sheet = sheet, .separator = separator, .visit = visit, .state = state, .line = 1};
    csv_init(&splitter->parser, CSV_REPALL_NL);
    csv_set_delim(&splitter->parser, (unsigned char)separator);
    csv_set_blk_size(&splitter->parser, BLOCK_BYTES);
    return splitter;
}

void splitter_free(struct splitter *splitter)
{
    csv_free(&splitter->parser);
    g_free(splitter->text);
    g_free(splitter->cells);
    g_free(splitter);
}

static bool goes_on(struct splitter *splitter, GError **error)
{
    if (splitter->error)
        g_propagate_error(error, g_steal_pointer(&splitter->error));
    return !splitter->stopped;
}

bool splitter_feed(struct splitter *splitter, char *text, size_t size, GError **error)
{
    const char *zero = memchr(text, '\0', size);
    size = zero ? (size_t)(zero - text) : size;
    splitter->quotes_seen |= memchr(text, '"', size) != NULL;
    for (size_t i = 0; splitter->separator == ' ' && i < size; i++)
        if (text[i] == '\t')
            text[i] = ' ';
    bool parsed = csv_parse(&splitter->parser, text, size, end_cell, end_record, splitter) == size;
    return goes_on(splitter, error) &&
           ((parsed && !zero) || sheet_fail(splitter->sheet, splitter->line, error, "%s",
                                            parsed ? "the file is damaged: it holds a zero byte"
                                                   : csv_strerror(csv_error(&splitter->parser))));
}

bool splitter_finish(struct splitter *splitter, GError **error)
{
    csv_fini(&splitter->parser, end_cell, end_record, splitter);
    return goes_on(splitter, error);
}

int64_t splitter_line(const struct splitter *splitter)
{
    return splitter->parser.quoted ? 0 : splitter->line;
}

void splitter_skip(struct splitter *splitter, int64_t lines)
{
    splitter->line += lines;
}

bool records_read(const struct sheet *sheet, char separator, record_visitor *visit, void *state,
                  GError **error)
{
    scoped(splitter) *splitter = splitter_new(sheet, separator, visit, state);
    g_autofree char *block = g_malloc(BLOCK_BYTES);
    GError *failure = NULL;
    bool going = true;
    /* Blocks start small, since a look at the first few records is often all that is wanted. */
    for (int64_t offset = sheet->file->text_start, size; going && offset < sheet->limit; offset += size) {
        size = MIN(CLAMP(offset, 4096, BLOCK_BYTES), sheet->limit - offset);
        going = file_read(sheet->file, offset, size, block, &failure) &&
                splitter_feed(splitter, block, (size_t)size, &failure);
    }
    if (going && sheet->limit == sheet->file->size)
        splitter_finish(splitter, &failure);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}
