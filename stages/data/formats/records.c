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

static bool split_block(struct splitter *splitter, struct csv_parser *parser, char *block, size_t size)
{
    const char *zero = memchr(block, '\0', size);
    size = zero ? (size_t)(zero - block) : size;
    splitter->quotes_seen |= memchr(block, '"', size) != NULL;
    for (size_t i = 0; splitter->separator == ' ' && i < size; i++)
        if (block[i] == '\t')
            block[i] = ' ';
    bool parsed = csv_parse(parser, block, size, end_cell, end_record, splitter) == size;
    if (splitter->stopped)
        return false;
    return (parsed && !zero) ||
           sheet_fail(splitter->sheet, splitter->line, &splitter->error, "%s",
                      parsed ? "the file is damaged: it holds a zero byte" : csv_strerror(csv_error(parser)));
}

bool records_read(const struct sheet *sheet, char separator, record_visitor *visit, void *state,
                  GError **error)
{
    struct splitter splitter = {
        .sheet = sheet, .separator = separator, .visit = visit, .state = state, .line = 1};
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_blk_size(&parser, BLOCK_BYTES);
    g_autofree char *block = g_malloc(BLOCK_BYTES);
    bool going = true;
    /* Blocks start small, since a look at the first few records is often all that is wanted. */
    for (int64_t offset = sheet->file->text_start, size; going && offset < sheet->limit; offset += size) {
        size = MIN(CLAMP(offset, 4096, BLOCK_BYTES), sheet->limit - offset);
        going = file_read(sheet->file, offset, size, block, &splitter.error) &&
                split_block(&splitter, &parser, block, (size_t)size);
    }
    if (going && sheet->limit == sheet->file->size)
        csv_fini(&parser, end_cell, end_record, &splitter);
    csv_free(&parser);
    g_free(splitter.text);
    g_free(splitter.cells);
    if (splitter.error)
        g_propagate_error(error, splitter.error);
    return !splitter.error;
}
