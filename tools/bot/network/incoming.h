/* What a platform has heard, as one value, and its way to the host.
 *
 * It has the members of a host_message, with `chat`, `thread` and `group` for the chat's name, and:
 *   addressed   it mentions the bot, or replies to it. Without that, a group's message is overheard
 *   from_bot    a program wrote it, so it is passed over
 *   edits       it is no new message, but the new words of the one with this id
 *   deletes     the message with this id is gone
 *   moved_to    the chat has this id now */
#ifndef TOOLS_BOT_NETWORK_INCOMING_H
#define TOOLS_BOT_NETWORK_INCOMING_H

#include "tools/host/host.h"

#define INCOMING_ABSURD                                                                            \
    "I cannot read that message, because it is too large or too deeply nested. Please send it as " \
    "a file."

/* Puts a message's words together. Pure. */
typedef struct incoming_words {
    cubby_buffer text;
    cubby_value *pieces;
    size_t in_pieces; /* How much of `text` they have. */
    bool addressed;
    bool follows_bot;
} incoming_words;

incoming_words incoming_words_init(void);
void incoming_add_text(incoming_words *self, cubby_text text);

/* Somebody else's mention, which the text shows as `written`. Their name may be NULL. */
void incoming_add_mention_take(incoming_words *self, cubby_text written, cubby_value *id,
                               cubby_value *name);

/* The bot's mention leaves no trace, nor does the comma or colon after it. */
void incoming_add_bot(incoming_words *self);

/* Of the colon or comma at the start, as Western and Chinese keyboards type them, or 0. */
size_t incoming_stop_size(cubby_text text);

/* Gives {text, pieces, addressed}. There are `pieces` only if somebody else is mentioned. */
cubby_value *incoming_words_take(incoming_words *self);

/* An attachment. Without a `remote` it cannot be had. A `size` below 1 is not known. */
cubby_value *incoming_file_take(cubby_value *name, int64_t size, cubby_value *remote);

/* The data of a question's button, and what a press of it says: {text, answers, addressed}, or
 * NULL. An app can send any data, but the host takes a press only from those who may answer. */
cubby_value *incoming_button_data(const platform_reply *question, bool agrees);
cubby_value *incoming_press(const char *data);

/* It points into both arguments. */
host_message incoming_view(const char *account, const cubby_value *heard);

/* Succeeds if it may be acknowledged, which includes NULL and what says nothing. */
int incoming_receive(const platform_listener *listener, const cubby_value *heard,
                     cubby_error *error);

/* The same for a press. `outcome` gets a sentence for the one who pressed. */
int incoming_receive_press(const platform_listener *listener, const cubby_value *heard,
                           const char **outcome, cubby_error *error);

#endif
