/* Questions on stdout, and their answers from stdin, which may be a terminal or a pipe. Signals are
 * caught while a secret is typed, so use it from the main thread. */
#ifndef TOOLS_CLI_BOT_PROMPT_H
#define TOOLS_CLI_BOT_PROMPT_H

#include <cubby/value.h>

/* Replaces `answer`, a string or NULL, by the line, trimmed. An empty line keeps one that is there.
 * A `secret` is not shown, then or later. CUBBY_CANCELLED at the end of input. */
int prompt_ask(const char *question, bool secret, cubby_value **answer, cubby_error *error);

/* Whether the answer is yes. An empty line gives `usual`, and anything else is no. */
bool prompt_agree(const char *question, bool usual);

#endif
