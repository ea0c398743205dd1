/* A file in the box for output that is too long for a result. Output that proves short costs only a
 * copy in memory. One thread at a time; calls block for a few seconds at most. */
#ifndef BOX_TOOLSET_COMMON_OVERFLOW_H
#define BOX_TOOLSET_COMMON_OVERFLOW_H

#include "box/files/files.h"

typedef struct overflow {
    box *box; /* Borrowed. With NULL, nothing is kept. */
    cubby_buffer held;
    files *files;
    cubby_value *path;
    uint64_t size, max_bytes; /* Of all that was added; of the file. */
    bool has_gap;
    cubby_value *failure;
} overflow;

overflow overflow_init(box *box);

/* Leaves no file, unless overflow_finish() came first. */
void overflow_clear(overflow *self);

void overflow_add(overflow *self, cubby_text bytes);

/* Marks where bytes were lost before they could be added. */
void overflow_skip(overflow *self, uint64_t count);

/* Stores the file, and appends a sentence on where `what`, such as "stdout", can be read. */
void overflow_finish(overflow *self, const char *what, cubby_buffer *notice);

#endif
