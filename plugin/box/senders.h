/* The settings that list senders. An entry is BOT:ID, or a bare id. Pure. */
#ifndef PLUGIN_BOX_SENDERS_H
#define PLUGIN_BOX_SENDERS_H

#include <cubby/value.h>

enum sender_match {
    SENDER_UNLISTED,
    SENDER_BY_BARE_ID, /* Which another bot's user may have too. */
    SENDER_BY_BOT_AND_ID,
};

/* An id, which is a string or a number, as a string. The caller frees it. */
cubby_value *sender_name(const cubby_value *id);

/* `list` may also be a single entry. */
bool senders_are_none(const cubby_value *list);
enum sender_match senders_match(const cubby_value *list, const char *bot, const cubby_value *id);

/* Whether `bot` is among LangBot's `bots`, and no other sends events where it does. Only then are
 * all the senders that a setting sees this bot's. */
bool senders_have_one_bot(const cubby_value *bots, const char *bot);

#endif
