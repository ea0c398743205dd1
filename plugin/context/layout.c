/* Turns a context's messages into those of a request. */
#include "plugin/context/layout.h"

#include "plugin/context/fence.h"
#include "plugin/context/message.h"

cubby_value *layout_messages(const cubby_value *messages) {
    cubby_value *laid = messages_repair(messages);
    for (size_t i = 0; i < cubby_count(laid); i++) {
        const cubby_value *content = cubby_get(cubby_at(laid, i), "content");
        if (cubby_get(cubby_at(content, 0), "fence")) {
            CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
            fence_append_part(&text, cubby_at(content, 0));
            cubby_array_set_take(laid, i, message_new_take("user", cubby_string_take(&text)));
        }
    }
    return laid;
}
