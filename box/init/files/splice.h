/* A change to a file as one run of bytes replaced by another, and the ways to ask for one. Pure. */
#ifndef BOX_INIT_FILES_SPLICE_H
#define BOX_INIT_FILES_SPLICE_H

#include <cubby/buffer.h>

typedef struct span {
    size_t start, end;
} span;

/* The bytes of some lines, as files_change has them. */
int span_of_lines(cubby_text text, int64_t start_line, int64_t end_line, span *lines,
                  cubby_error *error);

/* Append `text` with the one `old_text` in `within` replaced; with whole lines replaced. */
int splice_text(cubby_buffer *out, cubby_text text, span within, cubby_text old_text,
                cubby_text new_text, cubby_error *error);
void splice_lines(cubby_buffer *out, cubby_text text, span lines, cubby_text new_text);

/* What lies between the start and the end that two texts share, in each. */
void spans_that_differ(cubby_text before, cubby_text after, span *removed, span *added);

#endif
