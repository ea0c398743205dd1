/* A passage is the plain text that a reader gets, and marks over it. So any part of the text, with
 * the marks that touch it, is a passage too, and that is all there is to splitting one. */
#ifndef TOOLS_MARKUP_PASSAGE_H
#define TOOLS_MARKUP_PASSAGE_H

#include "tools/markup/markup.h"

#define MAX_MARK_DEPTH 32
#define NO_MARK UINT32_MAX

typedef enum mark_kind {
    MARK_LAYOUT, /* Text that HTML does without, such as a bullet. It has no marks inside. */
    MARK_PARAGRAPH,
    MARK_HEADING,
    MARK_QUOTE,
    MARK_BULLETS,
    MARK_NUMBERS,
    MARK_ITEM,
    MARK_RULE,
    MARK_CODE_BLOCK,
    MARK_TABLE,
    MARK_ROW,
    MARK_HEAD_CELL,
    MARK_CELL,
    MARK_TEXT, /* It changes nothing. This one and those after it are within a line. */
    MARK_BOLD,
    MARK_ITALIC,
    MARK_STRIKE,
    MARK_CODE,
    MARK_LINK,
} mark_kind;

typedef struct mark {
    mark_kind kind;
    uint32_t start, end; /* Bytes of the text. Never empty, once it is closed. */
    uint32_t parent;
    uint32_t number; /* A heading's level, or an item's number. */
    uint32_t detail; /* Where its address or its language is in `details`, or NO_MARK. */
} mark;

typedef struct passage {
    markup_style style;
    cubby_buffer text;    /* UTF-8, without NUL. */
    cubby_buffer marks;   /* In the order in which they open. */
    cubby_buffer details; /* C strings. */
    uint32_t open;        /* The innermost mark that is not closed yet. */
    size_t depth;
    bool is_broken; /* Its marks are too deep, or do not nest. */
} passage;

/* passage.c. A failure sticks, so a builder checks at the end. */
#define AUTO_PASSAGE CUBBY_CLEANUP(passage_clear)
passage passage_init(markup_style style, size_t source_bytes);
void passage_clear(passage *self);
bool passage_failed(const passage *self);
uint32_t passage_count(const passage *self);
mark *passage_mark(const passage *self, uint32_t index);
const char *passage_detail(const passage *self, const mark *one);
bool passage_is_within(const passage *self, mark_kind kind);
void passage_open(passage *self, mark_kind kind, uint32_t number, const char *detail);
void passage_close(passage *self);
void passage_add_words(passage *self, cubby_text words);
void passage_add_layout(passage *self, const char *layout);

/* Whether a platform might take the "@" at this place for a mention. */
bool begins_mention(cubby_text text, size_t at);

/* literal.c. Hides from the parser the characters that a chat's reader takes literally, as bytes
 * that UTF-8 never has; and restores them in what the parser gives. `source` ends with a NUL. */
void literals_hide(cubby_text source, cubby_buffer *out);
void literals_restore(cubby_text hidden, cubby_buffer *out);

/* parse.c. Takes UTF-8 without NUL. */
passage passage_parse(cubby_text source, markup_style style, bool is_literal);

/* table.c. Turns the table that has just been closed into aligned columns, if it is narrow. */
void table_align(passage *self, uint32_t table);

#define CELL_SEPARATOR " | "

/* render.c. The first mark that starts at `start` or later. */
uint32_t passage_find(const passage *self, size_t start);

/* Sets the markup of a part of the text, if it needs any. False past `max` spans or bytes. */
bool passage_render(const passage *self, size_t start, size_t end, size_t max,
                    cubby_value **markup);

#endif
