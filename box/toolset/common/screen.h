/* A program's output as a terminal would leave it: a line that is redrawn comes as its last frame,
 * and escape sequences are gone. plugin/tools/langbot/screen.py does the same in LangBot. */
#ifndef BOX_TOOLSET_COMMON_SCREEN_H
#define BOX_TOOLSET_COMMON_SCREEN_H

#include <cubby/buffer.h>

/* How far back a program can still redraw. */
#define SCREEN_REACH_BYTES ((size_t)16 << 10)

typedef struct screen {
    cubby_buffer text;
    size_t cursor;
    enum {
        SCREEN_TEXT,
        SCREEN_ESCAPE,
        SCREEN_CONTROL,
        SCREEN_TITLE
    } state;
    size_t number; /* The first parameter of a control sequence. */
    bool after_cr, cr_ends_lines;
    bool had_cr; /* In this line. */
} screen;

screen screen_init(void);

/* Takes SCREEN_REACH_BYTES at most, once what was settled has been dropped. */
void screen_add(screen *self, cubby_text bytes);

/* The start of the text, which can no longer change; with `ending`, all of it. */
cubby_text screen_settled(const screen *self, bool ending);
void screen_drop(screen *self, size_t size);

#endif
