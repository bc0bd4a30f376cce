/* Cells of the CSV files that msaflow writes. */
#pragma once

#include <glib.h>

/* Appends the text, quoted where CSV needs that, and then `end`: a comma or a line's end. What a spreadsheet
 * would evaluate gets an apostrophe in front and so stays text. Plain numbers stay as they are. */
void cell_append(GString *table, const char *text, char end);
