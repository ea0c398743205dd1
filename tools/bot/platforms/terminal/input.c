/* A line is taken whole or refused whole. */
#include "tools/bot/platforms/terminal/input.h"

#include <poll.h>
#include <string.h>

#define MAX_LINE_BYTES ((size_t)1 << 20)
#define READ_BYTES 65536
#define TERMINAL_LINE_BYTES 4096 /* With its newline. Linux drops the rest of a longer line. */

input input_init(bool terminal) {
    return (input){terminal, .bytes = cubby_buffer_init(MAX_LINE_BYTES + READ_BYTES)};
}

void input_close(input *self) {
    self->ended = true;
    cubby_buffer_clear(&self->bytes);
}

int input_read(input *self, cubby_error *error) {
    char bytes[READ_BYTES];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (self->terminal && size == TERMINAL_LINE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "that line was not sent: the terminal cuts lines at %d bytes. Save the "
                          "text in a file and /attach it, or pipe it in",
                          TERMINAL_LINE_BYTES - 1);
    }
    if (size > 0 && cubby_buffer_append(&self->bytes, bytes, (size_t)size) < 0) {
        int code = cubby_buffer_check(&self->bytes, "a line of input", error);
        input_close(self);
        return code;
    }
    bool failed = size < 0 && errno != EINTR && errno != EAGAIN;
    self->ended = size == 0 || failed;
    return failed ? cubby_fail_errno(error, "cannot read the input") : 0;
}

cubby_value *input_take_line(input *self) {
    cubby_text all = cubby_buffer_text(&self->bytes);
    const char *newline = memchr(all.data, '\n', all.size);
    if (!newline && !(self->ended && all.size > 0)) {
        return NULL;
    }
    all.size = newline ? (size_t)(newline - all.data) + 1 : all.size;
    cubby_value *line = cubby_string_text(cubby_text_trim(cubby_text_skip_bom(all)));
    cubby_buffer_consume(&self->bytes, all.size);
    return line;
}

bool input_is_ahead(const input *self) {
    struct pollfd readable = {STDIN_FILENO, POLLIN};
    return self->bytes.size > 0 || (!self->ended && poll(&readable, 1, 0) > 0);
}

bool input_is_over(const input *self) {
    return self->ended && self->bytes.size == 0;
}
