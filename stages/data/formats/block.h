/* A block of a CSV file: the lines that start within a range of its bytes. Blocks are independent, so threads
 * can parse them at once, as long as their lines are plain. */
#pragma once

#include "stages/data/formats/layout.h"

#define BLOCK_BYTES (INT64_C(1) << 18)
#define BLOCK_NO_MARK '0' /* as a decimal mark, it admits whole numbers only */

struct block {
    const struct file *file;
    char line_end;
    GString *text;
    char *start; /* of its lines, within the text */
    size_t size;
    /* Once parsed, as sheet_add_rows() takes them. */
    int64_t rows;
    double *values;
    GString *labels;
};

/* '\n', unless the file's lines end in '\r' alone. */
char block_find_line_end(const struct file *file);

struct block *block_new(const struct file *file, char line_end);
void block_free(struct block *block);
SCOPED_DEFINE(block, block_free)

/* Takes the lines that start in the BLOCK_BYTES from the offset on. */
bool block_read(struct block *block, int64_t offset, GError **error);

/* False unless each line is one whole row whose numbers are bare, with that decimal mark, or missing. */
bool block_parse(struct block *block, const struct layout *layout, char mark);
