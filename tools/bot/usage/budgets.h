/* Daily caps on what a person and the whole bot may use. */
#ifndef TOOLS_BOT_USAGE_BUDGETS_H
#define TOOLS_BOT_USAGE_BUDGETS_H

#include "tools/host/host.h"

/* For an account that allows everybody, where the file sets none. */
#define USUAL_PERSON_TOKENS 500000
#define USUAL_BOT_TOKENS 10000000

#define CAP_OFF INT64_MAX

/* A cap is {tokens?, turns?}. What it leaves out comes from the next wider one. `rules` is
 *   {person?: CAP, bot?: CAP, people: {"ACCOUNT:ID": CAP}, open: {ACCOUNT: true}}
 * where `open` has the accounts that get the usual caps. `settings` is where the plugin's will be
 * by the time that the host opens, for their time zone. With no memory, the `type` is NULL. */
host_extension budgets_new(const cubby_value *rules, const cubby_value *const *settings);

/* For /usage: a line on what the sender has used today, and their cap. Nothing in a local chat. */
int budgets_append_today(host *host, const host_message *message, cubby_buffer *out,
                         cubby_error *error);

#endif
