/* A chat's name in its box's spec. */
#include "box/doors/langbot/chats.h"

#include "system/display_name.h"

#include <string.h>

#define MAX_ID_BYTES 256

chat_session chat_session_of(cubby_text key) {
    chat_session made = {CHAT_PREFIX};
    cubby_sha256_hex(made.id + strlen(CHAT_PREFIX), key);
    return made;
}

bool chat_has_session(const char *session_id) {
    return cubby_text_starts_with(cubby_text_of(session_id), CHAT_PREFIX);
}

bool chat_is_named(box *home) {
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(home);
    return cubby_get_path(found, "spec.notes.chat") != NULL;
}

/* NULL if it is not given, as the platform does not always say. */
static cubby_value *name_given(const cubby_value *asked, const char *key) {
    CUBBY_AUTO_VALUE cubby_value *name = display_name_clean(cubby_get_text(asked, key));
    return cubby_as_text(name).size > 0 ? CUBBY_MOVE(name) : NULL;
}

int chat_note_names(box *home, const cubby_value *asked, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(home);
    const cubby_value *before = cubby_get_path(found, "spec.notes.chat");
    CUBBY_AUTO_VALUE cubby_value *chat =
        before ? cubby_value_copy(before)
               : CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(asked, "chat"))},
                                 {"plain_key", cubby_value_ref(cubby_get(asked, "plain_key"))});
    CUBBY_AUTO_VALUE cubby_value *names = CUBBY_OBJECT_OF({"title", name_given(asked, "title")},
                                                          {"member", name_given(asked, "member")});
    cubby_object_merge(chat, names);
    if (before && cubby_value_equals(chat, before)) {
        return 0;
    }
    cubby_value *notes = cubby_object();
    cubby_object_merge(notes, cubby_get_path(found, "spec.notes"));
    cubby_object_set_take(notes, "chat", CUBBY_MOVE(chat));
    CUBBY_AUTO_VALUE cubby_value *changes = CUBBY_OBJECT_OF({"notes", notes});
    /* On a full disk, a new title is not worth a turn. */
    int code = box_update(home, changes, error);
    return before ? 0 : code;
}

static cubby_value *id_given(const cubby_value *asked, const char *key) {
    return cubby_string_text(cubby_text_head_bytes(cubby_get_text(asked, key), MAX_ID_BYTES));
}

cubby_value *chat_turn_record(box *home, const cubby_value *asked) {
    static const char *const identity[] = {"id", "door", "tenant", "name"};
    if (cubby_get_text(asked, "sender").size == 0) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(home);
    cubby_value *where = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(identity); i++) {
        cubby_object_set_take(where, identity[i], cubby_value_ref(cubby_get(found, identity[i])));
    }
    return CUBBY_OBJECT_OF({"event", cubby_string("turn_started")}, {"box", where},
                           {"chat", cubby_value_ref(cubby_get_path(found, "spec.notes.chat"))},
                           {"run_id", id_given(asked, "run_id")},
                           {"sender", id_given(asked, "sender")},
                           {"sender_name", name_given(asked, "sender_name")});
}
