/* What the chat is told of a command. The rest of it may hold a key or an internal address, such
 * as one from the operator's prompt. */
#ifndef PLUGIN_COMMANDS_LABEL_H
#define PLUGIN_COMMANDS_LABEL_H

#include <cubby/value.h>

/* One short line: the first words, as long as they are programs, scripts or numbers. It has nothing
 * that could end a span of code or mention somebody. */
cubby_value *command_label(const char *tool, cubby_text command);

#endif
