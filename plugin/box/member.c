/* Tells one member's part of a group's conversation from the others'. */
#include "plugin/box/member.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/settings.h"

#include <cubby/encoding.h>

#define ANSWER_MARK "cubby.answer"

static bool is_same(const cubby_value *member, const cubby_value *sender) {
    CUBBY_AUTO_VALUE cubby_value *name = sender_name(sender);
    return cubby_value_equals(member, name);
}

/* The run's sender, if the box is theirs alone and the chat is not; else NULL. */
static cubby_value *member_of(const struct link *link) {
    const struct settings *settings = link->settings;
    const cubby_value *run = link->context;
    CUBBY_AUTO_VALUE cubby_value *sender = sender_name(reuse_key_name(run, "sender_id"));
    bool alone = cubby_text_equals(cubby_as_text(reuse_key_name(run, "launcher_type")), "person") &&
                 is_same(sender, reuse_key_name(run, "launcher_id"));
    return settings->box_enabled && reuse_key_is_for_one_member(settings->key_template) && !alone
               ? CUBBY_MOVE(sender)
               : NULL;
}

bool member_is_another(const struct link *link, const cubby_value *sender) {
    CUBBY_AUTO_VALUE cubby_value *member = member_of(link);
    return member && !is_same(member, sender);
}

cubby_value *member_state_key(const struct link *link, const char *name) {
    CUBBY_AUTO_VALUE cubby_value *member = member_of(link);
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_as_text(member));
    return member ? cubby_string_printf("%s.%.32s", name, digest) : cubby_string(name);
}

cubby_value *member_answer_mark(const struct link *link) {
    CUBBY_AUTO_VALUE cubby_value *member = member_of(link);
    return member ? member_state_key(link, ANSWER_MARK) : NULL;
}

/* An answer with no mark is the member's only if nobody else has spoken since the one before. */
void member_filter_history(const struct link *link, cubby_value *history) {
    CUBBY_AUTO_VALUE cubby_value *member = member_of(link), *own_mark = member_answer_mark(link);
    bool spoke = false, another_spoke = false;
    for (size_t i = 0; member && i < cubby_count(history);) {
        const cubby_value *entry = cubby_at(history, i), *sender = cubby_get(entry, "sender");
        const cubby_value *mark = cubby_get(entry, "mark");
        bool own = mark ? cubby_value_equals(mark, own_mark) : spoke && !another_spoke;
        bool asks = cubby_text_equals(cubby_as_text(cubby_get_path(entry, "message.role")), "user");
        if (asks) {
            own = cubby_value_type(sender) == CUBBY_NULL || is_same(member, sender);
        }
        spoke = asks && (spoke || own);
        another_spoke = asks && (another_spoke || !own);
        if (own) {
            i++;
        } else {
            cubby_array_remove(history, i, 1);
        }
    }
}

bool member_is_mark(const cubby_value *name) {
    return cubby_text_starts_with(cubby_as_text(name), ANSWER_MARK);
}
