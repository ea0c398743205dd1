/* Who is in the bot's rooms, and how it comes into them.
 *
 * A room's `members` are {id: name}, for all who have ever been invited or joined. The name may be
 * empty, and is null for those who have left. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_ROOMS_H
#define TOOLS_BOT_PLATFORMS_MATRIX_ROOMS_H

#include "tools/bot/platforms/matrix/api.h"

/* The listener gives its sync's token as `at`, and others NULL. Only what the listener gets is kept
 * for later calls, since it alone sees members change. */
int matrix_members(matrix *self, const char *room, const char *at, cubby_value **members,
                   cubby_wait wait, cubby_error *error);

/* For the listener: one m.room.member event, or NULL when it may have missed some. */
void matrix_members_change(matrix *self, const char *room, const cubby_value *event);
void matrix_members_forget(matrix *self); /* Of all rooms. */

/* A room that has ever had a third member is a group for good. Otherwise whoever is left alone
 * with the bot would get the box and the history of the person who had the room first. */
bool matrix_is_group(const cubby_value *members);
size_t matrix_count_present(const cubby_value *members);

/* Accepts or declines each invitation of a sync. Gives false if some must be tried again. */
bool matrix_answer_invitations(matrix *self, const platform_listener *listener, const char *bot_id,
                               const cubby_value *sync, cubby_wait wait);

/* Sees to it that the person is in, or invited to, a private room without encryption. They have
 * written in the `encrypted` one. */
int matrix_offer_room(matrix *self, const char *bot_id, const char *person, const char *encrypted,
                      cubby_wait wait, cubby_error *error);

#endif
