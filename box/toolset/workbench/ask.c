/* One JSON request to a session, from sending to its end. */
#include "box/toolset/workbench/ask.h"

#include <cubby/encoding.h>

int console_ask(session *self, const cubby_value *request, int64_t seconds, transcript *output,
                cubby_buffer *report, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&line, request, error));
    cubby_buffer_append_string(&line, "\n");
    CUBBY_TRY(cubby_buffer_check(&line, "the request", error));
    cubby_wait own = cubby_wait_within(wait, seconds * 1000);
    CUBBY_TRY(console_send(self, cubby_buffer_text(&line), own, error));
    int waited = console_await(self, output, report, own, error);
    if (waited < 0) {
        console_note_timeout(self, seconds, wait);
        console_interrupt(self, output, report);
    }
    return waited == CUBBY_TIMED_OUT ? 1 : waited;
}
