/* The system calls that no box may make. */
#ifndef BOX_ENGINE_FILTER_H
#define BOX_ENGINE_FILTER_H

#include <cubby/buffer.h>

/* Appends the filter, as the BPF program that bubblewrap loads. A box has one user, so
 * `feigns_chown` has every change of owner do nothing and succeed, as package managers need.
 * `soft_memory` refuses what would hold memory out of the watchdog's sight. */
int filter_compile(bool soft_memory, bool feigns_chown, cubby_buffer *program, cubby_error *error);

#endif
