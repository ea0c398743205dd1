/* The table `log`. Nothing here is synced. Any thread; calls block.
 *
 * A line is {at_ms, run_id, sender, kind, ...}; docs/bot-log.md has the kinds and their members.
 * The bot's accounts together have one size limit, and the local account has another, so that
 * neither pushes out the other's lines. */
#ifndef TOOLS_HOST_STORE_LOG_LINES_H
#define TOOLS_HOST_STORE_LOG_LINES_H

#include "system/database.h"

#define LOG_USUAL_BYTES ((int64_t)128 << 20)
#define LOG_MIN_BYTES ((int64_t)256 << 10)

/* Adds {sender, run_id, job, entry} to the address's chat. Past `max_bytes`, the chats that have
 * the most lose their oldest lines, and get a line of the kind "dropped" in their place. */
int log_lines_add(database *database, const cubby_value *address, const cubby_value *line,
                  int64_t max_bytes, int64_t *seq, cubby_error *error);

/* Gives a `result` to the chat's line {seq, run_id}, or to its latest {job}. One that `is_final`
 * is never replaced. A line that has gone stays gone. */
int log_lines_end(database *database, const cubby_value *address, const cubby_value *which,
                  const cubby_value *result, bool is_final, cubby_error *error);

/* Applies the size limit now, to the bot's lines or the local ones. */
int log_lines_trim(database *database, bool local, int64_t max_bytes, cubby_error *error);

int log_lines_expire(database *database, int64_t before_ms, cubby_error *error);

/* Gives the next few lines of the chat {account, id, is_group}, oldest first, and none at the end.
 * `place` starts at 0. */
int log_lines_read(database *database, const cubby_value *chat, int64_t *place, cubby_value **lines,
                   cubby_error *error);

/* When the chat's latest line was written, or 0. */
int64_t log_lines_latest_ms(database *database, const cubby_value *chat);

#endif
