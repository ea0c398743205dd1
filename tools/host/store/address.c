/* An account's name has no colon or underscore, and a thread's id comes with its length. */
#include "tools/host/store/address.h"

#include <stdlib.h>
#include <string.h>

cubby_value *launcher_of(const chat_name *chat) {
    cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (chat->account) {
        cubby_buffer_printf(&text, "%s:", chat->account);
    }
    if (chat->thread) {
        cubby_buffer_printf(&text, "thread_%zu_%s_", strlen(chat->thread), chat->thread);
    }
    cubby_buffer_printf(&text, "%s_%s", chat->group ? "group" : "person", chat->id);
    return cubby_string_take(&text);
}

cubby_value *launcher_chat(const char *launcher) {
    size_t head = strcspn(launcher, ":_");
    bool is_local = launcher[head] != ':';
    const char *rest = is_local ? launcher : launcher + head + 1;
    if (cubby_text_starts_with(cubby_text_of(rest), "thread_")) {
        char *end;
        size_t size = strtoul(rest + strlen("thread_"), &end, 10);
        rest = strlen(end) > 2 && size < strlen(end) - 2 ? end + size + 2 : "";
    }
    bool is_group = cubby_text_starts_with(cubby_text_of(rest), "group_");
    if (!is_group && !cubby_text_starts_with(cubby_text_of(rest), "person_")) {
        return NULL;
    }
    return CUBBY_OBJECT_OF(
        {"account", is_local ? cubby_null() : cubby_string_text((cubby_text){launcher, head})},
        {"id", cubby_string(strchr(rest, '_') + 1)}, {"is_group", cubby_bool(is_group)});
}

cubby_value *address_of(const chat_name *chat, const char *holder) {
    return CUBBY_OBJECT_OF({"launcher", launcher_of(chat)},
                           {"account", cubby_string(chat->account)},
                           {"chat", cubby_string(chat->id)}, {"thread", cubby_string(chat->thread)},
                           {"is_group", cubby_int(chat->group)}, {"holder", cubby_string(holder)});
}

chat_name address_chat(const cubby_value *address) {
    return (chat_name){
        cubby_get_string(address, "account", NULL), cubby_get_string(address, "chat", ""),
        cubby_get_string(address, "thread", NULL), cubby_get_int(address, "is_group", 0) != 0};
}

cubby_value *address_with_take(const cubby_value *address, cubby_value *more) {
    cubby_object_merge(more, address);
    return more;
}
