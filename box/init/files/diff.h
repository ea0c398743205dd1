/* A change as a unified diff of one hunk. Pure. */
#ifndef BOX_INIT_FILES_DIFF_H
#define BOX_INIT_FILES_DIFF_H

#include <cubby/buffer.h>

/* Appends nothing if the texts are equal. Each side shows its first 4,000 bytes or so. */
void diff_append(cubby_buffer *out, const char *path, cubby_text before, cubby_text after);

#endif
