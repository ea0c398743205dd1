/* The commands of those who may talk to a bot: those of commands.h, /start and /stop, and an
 * admin's /allow, /deny and /people. Any thread. */
#ifndef TOOLS_BOT_ACCESS_MEMBER_COMMANDS_H
#define TOOLS_BOT_ACCESS_MEMBER_COMMANDS_H

#include "tools/bot/access/roster.h"

host_route member_route(const host_message *message, bool is_admin);

/* Runs the command that the message is. `reply` stays NULL if it has nothing to say. */
int member_run(const roster *people, host *host, const host_message *message, bool is_admin,
               cubby_value **reply, cubby_error *error);

#endif
