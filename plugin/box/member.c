/* Tells one member's part of a group's conversation from the others'. */
#include "plugin/box/member.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/settings.h"

#include <cubby/encoding.h>
#include <cubby/log.h>

#define REFUSED_KEY "cubby.refused_messages"
#define MAX_REFUSED 200

static bool is_same(const cubby_value *member, const cubby_value *sender) {
    CUBBY_AUTO_VALUE cubby_value *name = sender_name(sender);
    return cubby_value_equals(member, name);
}

/* The run's sender, if the box is theirs alone and the chat is not; else NULL. */
static cubby_value *member_of(const struct link *link) {
    struct settings settings = settings_read(cubby_run_manifest(link->run), link->context);
    CUBBY_AUTO_VALUE cubby_value *names = reuse_key_names(link->context);
    CUBBY_AUTO_VALUE cubby_value *sender = sender_name(cubby_get(names, "sender_id"));
    bool alone = cubby_text_equals(cubby_get_text(names, "launcher_type"), "person") &&
                 is_same(sender, cubby_get(names, "launcher_id"));
    return settings.box_enabled && reuse_key_is_for_one_member(settings.key_template) && !alone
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

/* The event ids that earlier runs refused, as keys. */
static const cubby_value *refused_before(const struct link *link) {
    return cubby_get(cubby_get_path(link->context, "state.conversation"), REFUSED_KEY);
}

void member_note_refused(struct link *link, cubby_value *refused, const cubby_value *event_id) {
    if (cubby_count(refused) == 0) {
        cubby_object_merge(refused, refused_before(link));
    }
    cubby_object_set_text_take(refused, cubby_as_text(event_id), cubby_bool(true));
    if (cubby_count(refused) > MAX_REFUSED) {
        cubby_object_remove(refused, cubby_key_at(refused, 0).data);
    }
    CUBBY_AUTO_VALUE cubby_value *stored = cubby_value_copy(refused);
    CUBBY_AUTO_REQUEST cubby_request request =
        cubby_request_state_set("conversation", REFUSED_KEY, stored);
    cubby_error error = {0};
    if (link_call(link, &request, NULL, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "run %s: a refused message was not noted: %s",
                  cubby_run_id(link->run), error.message);
    }
}

/* A transcript does not say whom an answer was for: it is the last sender who was not refused. */
void member_filter_history(const struct link *link, cubby_value *history) {
    CUBBY_AUTO_VALUE cubby_value *member = member_of(link);
    bool own = false;
    for (size_t i = 0; member && i < cubby_count(history);) {
        const cubby_value *entry = cubby_at(history, i), *sender = cubby_get(entry, "sender");
        bool refused = cubby_get_text_key(refused_before(link), cubby_get_text(entry, "event"));
        bool asks = cubby_text_equals(cubby_as_text(cubby_get_path(entry, "message.role")), "user");
        if (asks && !refused) {
            own = cubby_value_type(sender) == CUBBY_NULL || is_same(member, sender);
        }
        if (own && !refused) {
            i++;
        } else {
            cubby_array_remove(history, i, 1);
        }
    }
}
