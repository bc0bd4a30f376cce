/* Splits delimited text into records, with libcsv. */
#pragma once

#include "stages/data/formats/sheet.h"

/* Its cells have no quotes and no blanks around them. */
struct record {
    int64_t line;
    int64_t count;
    char **cells;
};

/* Returns false to stop, with or without an error. The record may be changed, and lasts only for the call. */
typedef bool record_visitor(struct record *record, void *state, GError **error);

/* Visits the records in the sheet's file, up to its limit, but not those whose cells are all empty. The
 * separator ' ' stands for any run of blanks. Returns false only on an error. */
bool records_read(const struct sheet *sheet, char separator, record_visitor *visit, void *state,
                  GError **error);
