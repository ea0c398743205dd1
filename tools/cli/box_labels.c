/* The bot's names are in its database, and LangBot's are noted with each box. */
#include "tools/cli/box_labels.h"

#include "tools/host/store/name_choice.h"
#include "tools/host/store/names.h"

#define BUSY_TIMEOUT_MS 30000

database *chats_open_as_is(const char *state_dir) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/chat/chat.db", state_dir);
    database_options options = {.busy_timeout_ms = BUSY_TIMEOUT_MS, .shared = true};
    database *opened = NULL;
    database_open_file(cubby_as_string(path, ""), &options, &opened, NULL);
    return opened;
}

cubby_value *langbot_chat_item(const cubby_value *chat) {
    const char *id = cubby_get_string(chat, "plain_key", NULL);
    if (!id) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *item =
        CUBBY_OBJECT_OF({"account", cubby_string("langbot")}, {"id", cubby_string(id)},
                        {"name", cubby_value_ref(cubby_get(chat, "title"))},
                        {"shown", name_shown(cubby_get_text(chat, "title"), "langbot", id)},
                        {"key", cubby_value_ref(cubby_get(chat, "name"))});
    const cubby_value *member = cubby_get(chat, "member");
    return member ? name_of_member(item, member, NULL) : CUBBY_MOVE(item);
}

static cubby_value *item_of(const cubby_value *box, const cubby_value *users) {
    const cubby_value *user = cubby_get_text_key(users, cubby_get_text(box, "name"));
    bool is_hosts =
        user && cubby_text_equals(cubby_get_text(box, "door"), "chat") &&
        cubby_text_equals(cubby_get_text(box, "tenant"), cubby_get_string(user, "account", ""));
    return is_hosts ? cubby_value_copy(user) : langbot_chat_item(cubby_get(box, "chat"));
}

/* An item for each box. One that is nobody's has only `box`. */
static cubby_value *items_of(const char *state_dir, const cubby_value *boxes) {
    AUTO_DATABASE database *chats = chats_open_as_is(state_dir);
    CUBBY_AUTO_VALUE cubby_value *users = NULL;
    if (chats) {
        names_of_boxes(chats, &users, NULL);
    }
    cubby_value *items = cubby_array();
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        cubby_value *box = cubby_value_copy(cubby_at(boxes, i)), *item = item_of(box, users);
        if (cubby_get(item, "shown")) {
            cubby_object_set_take(box, "label", cubby_value_ref(cubby_get(item, "shown")));
            cubby_object_set_take(item, "key", cubby_value_ref(cubby_get(box, "id")));
        } else {
            cubby_value_free(item);
            item = cubby_object();
        }
        cubby_object_set_take(item, "box", box);
        cubby_array_push_take(items, item);
    }
    return items;
}

cubby_value *box_labels_add(const char *state_dir, const cubby_value *boxes) {
    CUBBY_AUTO_VALUE cubby_value *items = items_of(state_dir, boxes);
    cubby_value *labelled = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_array_push_take(labelled, cubby_value_ref(cubby_get(cubby_at(items, i), "box")));
    }
    return labelled;
}

cubby_value *box_labels_search(const char *state_dir, const cubby_value *boxes, const char *typed) {
    CUBBY_AUTO_VALUE cubby_value *items = items_of(state_dir, boxes);
    return name_choices(items, typed);
}
