/* Syntax checks, by the box's own interpreters, which run none of the text. */
#ifndef BOX_INIT_FILES_LINT_H
#define BOX_INIT_FILES_LINT_H

#include <cubby/buffer.h>

/* True if the checker for `path`'s extension refuses `text`, and then it appends the complaint.
 * False too if there is no such checker, or it cannot run. Blocks. */
bool lint_refuses(const char *path, cubby_text text, cubby_buffer *complaint);

#endif
