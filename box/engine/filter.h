/* The system calls that no box may make. */
#ifndef BOX_ENGINE_FILTER_H
#define BOX_ENGINE_FILTER_H

#include <cubby/buffer.h>

/* Appends the filter, as the BPF program that bubblewrap loads. */
int filter_compile(cubby_buffer *program, cubby_error *error);

#endif
