/* A table for a terminal. Any thread. */
#ifndef SYSTEM_TERMINAL_TABLE_H
#define SYSTEM_TERMINAL_TABLE_H

#include <cubby/buffer.h>
#include <cubby/value.h>

#define TABLE_MAX_COLUMNS 16

/* `cells` is an array of strings that are safe to show, row after row. `sides` has a letter for
 * each column: `l` to align it on the left, or `r`. Wide characters take two places. */
void terminal_table_append(cubby_buffer *out, const cubby_value *cells, const char *sides);

#endif
