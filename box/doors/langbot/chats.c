/* A chat's name in its box's spec. */
#include "box/doors/langbot/chats.h"

#include <string.h>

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

int chat_name(box *home, const cubby_value *name, const cubby_value *plain_key,
              cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(home);
    if (cubby_get_path(found, "spec.notes.chat")) {
        return 0;
    }
    cubby_value *notes = cubby_object();
    cubby_object_merge(notes, cubby_get_path(found, "spec.notes"));
    cubby_object_set_take(notes, "chat",
                          CUBBY_OBJECT_OF({"name", cubby_value_ref(name)},
                                          {"plain_key", cubby_value_ref(plain_key)}));
    CUBBY_AUTO_VALUE cubby_value *changes = CUBBY_OBJECT_OF({"notes", notes});
    return box_update(home, changes, error);
}
