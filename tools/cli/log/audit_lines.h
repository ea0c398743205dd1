/* LangBot's chats, as far as the audit log of `cubby serve` knows them. Calls block. */
#ifndef TOOLS_CLI_LOG_AUDIT_LINES_H
#define TOOLS_CLI_LOG_AUDIT_LINES_H

#include <cubby/value.h>

/* Adds items as tools/host/store/name_choice.h has them. A chat also has `latest_ms`, `senders`
 * ({id: null}) and `box`, its box's name. A folder with no audit log has none. */
int audit_lines_survey(const char *state_dir, cubby_value *chats, cubby_value *people,
                       cubby_error *error);

/* All of one of those chats' lines, as tools/host/store/log_lines.h has them. */
int audit_lines_read(const char *state_dir, const cubby_value *chat, cubby_value **lines,
                     cubby_error *error);

#endif
