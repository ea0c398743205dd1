/* The lines of stdin. One thread. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_INPUT_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_INPUT_H

#include <cubby/value.h>

typedef struct input {
    bool terminal; /* Stdin is one. */
    bool ended;
    cubby_buffer bytes; /* Read, and not yet taken. */
} input;

input input_init(bool terminal);

/* Reads nothing more, and drops what has not been taken. */
void input_close(input *self);

/* Reads once, and may block. After a failure it has ended, unless only a line was refused. */
int input_read(input *self, cubby_error *error);

/* The next whole line that has been read, without the space around it, or NULL. */
cubby_value *input_take_line(input *self);

/* Whether more has been written than has been taken. */
bool input_is_ahead(const input *self);
bool input_is_over(const input *self);

#endif
