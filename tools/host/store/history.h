/* What the host remembers for a plugin: each conversation's history, and state by scope. Any
 * thread; calls block. */
#ifndef TOOLS_HOST_STORE_HISTORY_H
#define TOOLS_HOST_STORE_HISTORY_H

#include "tools/host/store/schema.h"

/* The text of a message's content: the string, or its text parts joined by spaces. */
cubby_value *message_text(const cubby_value *message);

/* Appends a message, without its inline images and files. A NULL `event_id` gets a new one. */
int history_add(database *database, const char *conversation, const char *event_id,
                const cubby_value *message, cubby_error *error);

/* Adds a text part to the message that has `event_id`, whose content is a list of parts. */
int history_annotate(database *database, const char *conversation, const char *event_id,
                     cubby_text text, cubby_error *error);

/* The number of the newest message; they count from 1. */
int history_latest(database *database, const char *conversation, int64_t *seq, cubby_error *error);

/* Answers a `history_page` request. */
int history_page(database *database, const char *conversation, const cubby_value *request,
                 cubby_value **page, cubby_error *error);

/* Whose state it is: a plugin's, for one subject of one scope, on one account. */
typedef struct state_owner {
    const char *plugin;
    const char *scope;
    const char *subject;
    const char *account; /* NULL is the local one. */
} state_owner;

/* Gives {key: value} for all the owner's keys. To the array `parsed` it adds [JSON, value] for
 * each. */
int state_read_all(database *database, state_owner owner, cubby_value *parsed, cubby_value **values,
                   cubby_error *error);

/* Gives one key's present value, or null. JSON that is in `parsed` is not parsed again. */
int state_read_one(database *database, state_owner owner, const char *key,
                   const cubby_value *parsed, cubby_value **value, cubby_error *error);

/* The value outlives the process at once, and a power cut after the next synced change. */
int state_write(database *database, state_owner owner, const char *key, const cubby_value *value,
                cubby_error *error);

#endif
