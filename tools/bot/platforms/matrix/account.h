/* One login on a homeserver, and what this folder's files share. Any thread; calls block. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_ACCOUNT_H
#define TOOLS_BOT_PLATFORMS_MATRIX_ACCOUNT_H

#include "tools/bot/network/backlog.h"
#include "tools/bot/network/web.h"
#include "tools/bot/platforms/matrix/event.h"

#define MATRIX_PEER "the homeserver"
#define MATRIX_V3 "/_matrix/client/v3"
#define MATRIX_ROOM MATRIX_V3 "/rooms/%"
#define MATRIX_EVENT_TYPES                                                                 \
    "\"types\":[\"m.room.message\",\"m.room.encrypted\",\"m.room.member\",\"m.reaction\"," \
    "\"m.room.redaction\",\"m.room.name\",\"m.room.canonical_alias\"]"

typedef struct matrix {
    web_api api;
    int64_t opened_at_ms; /* Since the epoch. */
    _Atomic int64_t max_upload_bytes;
    pthread_mutex_t offering; /* So that nobody is offered two rooms at once. */

    pthread_mutex_t lock;
    cubby_value *bot_id;
    cubby_value *rooms;  /* {room: members, or the token up to which they are being read} */
    cubby_value *titles; /* {room: title}, of groups. They are forgotten with the members. */
    size_t member_count;
} matrix;

/* What one `listen` and its backlog's threads share. It does not change once they run. */
typedef struct matrix_reader {
    matrix *matrix;
    platform_listener *listener;
    const char *bot_id;
    int64_t first_start_ms; /* Since the epoch. */
} matrix_reader;

/* matrix.c. The bot's own id lasts as long as `self`, and only the first call asks for it. */
int matrix_identify(matrix *self, const char **bot_id, cubby_wait wait, cubby_error *error);

/* Learns `max_upload_bytes`, which is 0 if the server names no limit. */
int matrix_read_upload_limit(matrix *self, cubby_wait wait, cubby_error *error);

/* rooms.c. A room's `members` are {id: name}, for all who have ever been invited or joined. The
 * name may be empty, and is null for those who have left. They are kept only if they are asked `at`
 * the token that matrix_members_expect() was last given for the room. Others give NULL. */
int matrix_members(matrix *self, const char *room, const char *at, cubby_value **members,
                   cubby_wait wait, cubby_error *error);
cubby_value *matrix_members_kept(matrix *self, const char *room); /* NULL if there are none. */
void matrix_members_expect(matrix *self, const char *room, const char *at);
void matrix_members_forget(matrix *self); /* Of all rooms. */

/* Reads and keeps a room's name or, without one, its alias. It is empty if the room has neither,
 * and null if the server does not say: no message waits long for this, or fails by it. */
cubby_value *matrix_title_read(matrix *self, const char *room, cubby_wait wait);
cubby_value *matrix_title_kept(matrix *self, const char *room);

/* A room that has ever had a third member is a group for good. Otherwise whoever is left alone
 * with the bot would get the box and the history of the person who had the room first. */
bool matrix_is_group(const cubby_value *members);

/* Whether all but the bot have left. The server would go on taking its messages. */
bool matrix_is_deserted(const cubby_value *members);

/* Sees to it that the person is in, or invited to, a private room without encryption. They have
 * written in the `encrypted` one. */
int matrix_offer_room(matrix *self, const char *bot_id, const char *person, const char *encrypted,
                      cubby_wait wait, cubby_error *error);

/* timeline.c */
int matrix_get_event(matrix *self, const char *room, const char *id, cubby_value **event,
                     cubby_wait wait, cubby_error *error);

/* Replaces `page` by one of a room's events, newest first: {chunk, end}. `from` and `to` are
 * tokens, or NULL. */
int matrix_get_page(matrix *self, const char *room, const char *filter, const char *from,
                    const char *to, cubby_value **page, cubby_wait wait, cubby_error *error);

/* Gives the host a room's timeline from a sync, and 1, if that needs no request. Else 0. */
int matrix_read_timeline(const matrix_reader *reader, const char *room, const cubby_value *timeline,
                         cubby_error *error);

/* Gives the host the stretch {from, to} of the room that is the attempt's key. */
int matrix_read_history(const matrix_reader *reader, backlog_try *attempt, cubby_error *error);

/* Tells a room that some of its messages get no turn. */
int matrix_tell_missed(const matrix_reader *reader, const char *room, const char *cause,
                       cubby_error *error);

/* The platform's functions, from sync.c and send.c. `send` is `edit` too. */
int matrix_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error);
int matrix_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);
int matrix_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);
void matrix_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);

#endif
