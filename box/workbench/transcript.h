/* What a session printed during one call: its start and its end, in constant memory. Pure. */
#ifndef BOX_WORKBENCH_TRANSCRIPT_H
#define BOX_WORKBENCH_TRANSCRIPT_H

#include <cubby/value.h>

/* Half from each end. */
#define TRANSCRIPT_MAX_CHARS ((size_t)30000)

typedef struct transcript {
    cubby_buffer head, tail;
    uint64_t dropped; /* Bytes between the two. */
} transcript;

transcript transcript_init(void);
#define AUTO_TRANSCRIPT CUBBY_CLEANUP(transcript_clear)
void transcript_clear(transcript *self);

void transcript_add(transcript *self, cubby_text bytes);

/* Counts bytes that were lost before they could be added. */
void transcript_skip(transcript *self, uint64_t count);

/* Appends it as UTF-8, with CRLF as LF and a count of what was cut. True if anything was. */
bool transcript_write(const transcript *self, cubby_buffer *out);

/* Appends text as UTF-8, with CRLF as LF. */
void text_append_with_lf(cubby_text text, cubby_buffer *out);

#endif
