/* The two programs that make a box: bubblewrap, and our init, which is carried in this one. */
#ifndef BOX_ENGINE_PROGRAM_H
#define BOX_ENGINE_PROGRAM_H

#include <cubby/buffer.h>

/* Opens the init as a sealed file in memory. */
int init_program_open(int *fd, cubby_error *error);

/* Appends the path of bubblewrap on PATH; else CUBBY_UNAVAILABLE, saying how to install it. */
int bubblewrap_find(cubby_buffer *path, cubby_error *error);

#endif
