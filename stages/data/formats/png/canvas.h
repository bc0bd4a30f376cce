/* A picture in memory, to draw boxes and lettering on. */
#pragma once

#include "workflows/model/error.h"
#include "workflows/model/scoped.h"

#include <stdint.h>

#define CANVAS_LETTER_WIDTH 12
#define CANVAS_LETTER_HEIGHT 14

struct canvas {
    int width, height;
    uint8_t pixels[]; /* red, green and blue of each */
};

/* It starts white. Colours are 0xRRGGBB, and what lies outside is cut off. */
struct canvas *canvas_new(int width, int height);
SCOPED_DEFINE(canvas, g_free)

void canvas_fill(struct canvas *canvas, int left, int top, int width, int height, uint32_t colour);

/* Writes ASCII text, in capitals. */
void canvas_write(struct canvas *canvas, int left, int top, const char *text);

bool canvas_save(const struct canvas *canvas, const char *path, GError **error);
