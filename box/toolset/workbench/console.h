/* Requests to a session whose output is a stream, as the shell's and Python's are.
 *
 * The program reads requests from descriptor 4. When request N is over it prints the mark, which
 * is CONSOLE_MARK, N and CONSOLE_MARK_END, behind all its output, and then writes N, a space, its
 * report and a NUL to descriptor 4. It may do both more than once. */
#ifndef BOX_TOOLSET_WORKBENCH_CONSOLE_H
#define BOX_TOOLSET_WORKBENCH_CONSOLE_H

#include "box/toolset/common/transcript.h"
#include "box/toolset/workbench/session.h"

#define CONSOLE_MARK "\036cubby-done\037"
#define CONSOLE_MARK_END '\036'
#define CONSOLE_MAX_REQUEST_BYTES ((size_t)1 << 20)

/* Sends the request numbered `self->request`. If that fails, the program is killed. */
int console_send(session *self, cubby_text request, cubby_wait wait, cubby_error *error);

/* Collects output until the request is over, and appends its report; if the program ends instead,
 * the report stays empty. When the wait ends first, the request is still running. */
int console_await(session *self, transcript *output, cubby_buffer *report, cubby_wait wait,
                  cubby_error *error);

transcript console_transcript(box *box);

/* Appends the output. If it was cut, gives true, and a notice says where the whole of it is. */
bool console_write(session *self, transcript *output, cubby_buffer *content);

/* Tells the caller which limit ran out: the request's own `seconds`, or the call's `wait`. */
void console_note_timeout(session *self, int64_t seconds, cubby_wait wait);

/* Ends the request: SIGINT up to twice, a second apart, after three more SIGKILL to the foreground,
 * and after another three the end of the program. True if SIGINT was not enough. */
bool console_interrupt(session *self, transcript *output, cubby_buffer *report);

#endif
