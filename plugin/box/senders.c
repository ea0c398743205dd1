/* Finds a sender in a list, and tells when a bare id is enough. */
#include "plugin/box/senders.h"

#include <cubby/encoding.h>
#include <string.h>
#include <strings.h>

cubby_value *sender_name(const cubby_value *id) {
    return cubby_value_is(id, CUBBY_INT) ? cubby_json_string(id)
                                         : cubby_string_text(cubby_as_text(id));
}

/* The entries that are not blank, as trimmed strings. */
static cubby_value *entries_of(const cubby_value *list) {
    bool single = !cubby_value_is(list, CUBBY_ARRAY);
    cubby_value *entries = cubby_array();
    for (size_t i = 0; i < (single ? 1 : cubby_count(list)); i++) {
        CUBBY_AUTO_VALUE cubby_value *name = sender_name(single ? list : cubby_at(list, i));
        cubby_text entry = cubby_text_trim(cubby_as_text(name));
        if (entry.size > 0) {
            cubby_array_push_take(entries, cubby_string_text(entry));
        }
    }
    return entries;
}

bool senders_are_none(const cubby_value *list) {
    CUBBY_AUTO_VALUE cubby_value *entries = entries_of(list);
    return cubby_count(entries) == 0;
}

/* Some bots let a user choose an id, which could then spell another bot's entry. */
static bool starts_with_uuid(const char *entry) {
    size_t size = strspn(entry, "0123456789abcdefABCDEF-");
    return size == CUBBY_UUID_SIZE - 1 && entry[size] == ':';
}

enum sender_match senders_match(const cubby_value *list, const char *bot, const cubby_value *id) {
    CUBBY_AUTO_VALUE cubby_value *entries = entries_of(list), *name = sender_name(id);
    cubby_text wanted = cubby_as_text(name);
    size_t size = strlen(bot);
    enum sender_match match = SENDER_UNLISTED;
    for (size_t i = 0; wanted.size > 0 && i < cubby_count(entries); i++) {
        const char *entry = cubby_as_string(cubby_at(entries, i), "");
        if (size > 0 && strncasecmp(entry, bot, size) == 0 && entry[size] == ':') {
            if (cubby_text_equals(wanted, entry + size + 1)) {
                return SENDER_BY_BOT_AND_ID;
            }
        } else if (!starts_with_uuid(entry) && cubby_text_equals(wanted, entry)) {
            match = SENDER_BY_BARE_ID;
        }
    }
    return match;
}

/* The ids of the pipelines and Agents that a bot sends events to, as keys. */
static cubby_value *targets_of(const cubby_value *bot) {
    const cubby_value *bindings = cubby_get(bot, "event_bindings");
    cubby_value *targets = cubby_object();
    for (size_t i = 0; i < cubby_count(bindings); i++) {
        cubby_text target = cubby_get_text(cubby_at(bindings, i), "target_uuid");
        if (target.size > 0) {
            cubby_object_set_text_take(targets, target, cubby_bool(true));
        }
    }
    return targets;
}

static const cubby_value *bot_with_id(const cubby_value *bots, const char *id) {
    for (size_t i = 0; i < cubby_count(bots); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(bots, i), "uuid"), id)) {
            return cubby_at(bots, i);
        }
    }
    return NULL;
}

bool senders_have_one_bot(const cubby_value *bots, const char *bot) {
    const cubby_value *own = bot_with_id(bots, bot);
    CUBBY_AUTO_VALUE cubby_value *ours = targets_of(own);
    for (size_t i = 0; i < cubby_count(bots); i++) {
        CUBBY_AUTO_VALUE cubby_value *theirs = targets_of(cubby_at(bots, i));
        for (size_t j = 0; cubby_at(bots, i) != own && j < cubby_count(theirs); j++) {
            if (cubby_get_text_key(ours, cubby_key_at(theirs, j))) {
                return false;
            }
        }
    }
    return own != NULL;
}
