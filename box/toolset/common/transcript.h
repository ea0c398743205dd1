/* What a program printed during one call, as screen.h leaves it: its start and its end, in constant
 * memory, and the whole of it in a file if that is long. One thread at a time. */
#ifndef BOX_TOOLSET_COMMON_TRANSCRIPT_H
#define BOX_TOOLSET_COMMON_TRANSCRIPT_H

#include "box/toolset/common/overflow.h"
#include "box/toolset/common/screen.h"

/* For a session; half from each end. */
#define TRANSCRIPT_MAX_CHARS ((size_t)30000)
#define TRANSCRIPT_END_CHARS (TRANSCRIPT_MAX_CHARS / 2)

typedef struct transcript {
    size_t head_chars, tail_chars;
    bool keeps_cr; /* Else CRLF is written as LF. */
    bool raw;      /* For a program to read: no frame or escape is dropped. */
    screen screen;
    cubby_buffer head, tail;
    uint64_t dropped; /* Bytes between the two. */
    overflow whole;
} transcript;

/* The file is made in `box`, if that is not NULL. */
transcript transcript_init_in(box *box, size_t head_chars, size_t tail_chars);

/* Of a session's size, with no file. */
transcript transcript_init(void);

#define AUTO_TRANSCRIPT CUBBY_CLEANUP(transcript_clear)
void transcript_clear(transcript *self);

void transcript_add(transcript *self, cubby_text bytes);

/* Counts bytes that were lost before they could be added. */
void transcript_skip(transcript *self, uint64_t count);

/* Appends it as UTF-8, with a count of what was cut. True if anything was. */
bool transcript_write(transcript *self, cubby_buffer *out);

/* Appends text as UTF-8, with CRLF as LF. */
void text_append_with_lf(cubby_text text, cubby_buffer *out);

#endif
