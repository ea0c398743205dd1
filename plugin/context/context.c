/* Lays the sections out as one request. */
#include "plugin/context/context.h"

#include "plugin/context/fence.h"
#include "plugin/context/inert.h"
#include "plugin/context/layout.h"
#include "plugin/context/message.h"
#include "plugin/memory/files.h"

#include <cubby/encoding.h>

/* Of all the images from tools in one request. */
#define MAX_IMAGES 8
#define MAX_IMAGE_BYTES (CUBBY_MAX_MESSAGE_BYTES / 2)

struct context context_init(void) {
    return (struct context){cubby_array(), NULL, cubby_array(), cubby_array(), cubby_array()};
}

void context_clear(struct context *context) {
    cubby_value_clear(&context->prompt);
    cubby_value_clear(&context->summary);
    cubby_value_clear(&context->history);
    cubby_value_clear(&context->passages);
    cubby_value_clear(&context->turn);
    cubby_value_clear(&context->box);
    cubby_value_clear(&context->notes);
    cubby_value_clear(&context->files);
}

cubby_value *entry_new_take(cubby_value *message) {
    return CUBBY_OBJECT_OF({"message", message});
}

const cubby_value *entry_message(const cubby_value *entries, size_t index) {
    return cubby_get(cubby_at(entries, index), "message");
}

void context_add(struct context *context, const cubby_value *message) {
    cubby_array_push_take(context->turn, entry_new_take(cubby_value_ref(message)));
}

void context_add_pinned_take(struct context *context, cubby_value *message) {
    cubby_array_push_take(context->turn,
                          CUBBY_OBJECT_OF({"message", message}, {"pinned", cubby_bool(true)}));
}

void context_add_remark(struct context *context, const char *text) {
    cubby_array_push_take(context->turn,
                          entry_new_take(fence_message_take("remark", cubby_string(text))));
}

static cubby_value *images_entry_take(cubby_value *parts) {
    return CUBBY_OBJECT_OF({"message", message_new_take("user", parts)},
                           {"images", cubby_bool(true)});
}

static void drop_old_images(cubby_value *turn) {
    size_t count = 0, bytes = 0;
    for (size_t i = cubby_count(turn); i-- > 0;) {
        if (!cubby_get(cubby_at(turn, i), "images")) {
            continue;
        }
        cubby_value *parts = cubby_value_copy(cubby_get(entry_message(turn, i), "content"));
        for (size_t at = cubby_count(parts); at-- > 0;) {
            size_t size = cubby_get_text(cubby_at(parts, at), "image_base64").size;
            if (size > 0 && (count == MAX_IMAGES || bytes + size > MAX_IMAGE_BYTES)) {
                cubby_array_set_take(parts, at, part_image_left_out());
            } else if (size > 0) {
                count++;
                bytes += size;
            }
        }
        cubby_array_set_take(turn, i, images_entry_take(parts));
    }
}

cubby_value *context_messages_without_tool_images(const struct context *context) {
    CUBBY_AUTO_VALUE cubby_value *turn = cubby_value_copy(context->turn);
    for (size_t i = 0; i < cubby_count(turn); i++) {
        if (cubby_get(cubby_at(turn, i), "images")) {
            cubby_value *remark =
                cubby_string("Images are not shown to you. If you need the text in one, use read.");
            cubby_array_set_take(turn, i, entry_new_take(fence_message_take("remark", remark)));
        }
    }
    struct context plain = *context;
    plain.turn = turn;
    return context_messages(&plain);
}

void context_add_images(struct context *context, const cubby_value *parts) {
    if (cubby_count(parts) == 0) {
        return;
    }
    cubby_value *content = CUBBY_ARRAY_OF(
        fence_part_take("remark", cubby_string("These images are from the tool results above, not "
                                               "from a user. Go on with the task.")));
    list_extend(content, parts);
    cubby_array_push_take(context->turn, images_entry_take(content));
    drop_old_images(context->turn);
}

cubby_value *context_summary_message(const cubby_value *summary) {
    return fence_message_take("summary",
                              cubby_string_text(cubby_text_trim(cubby_as_text(summary))));
}

cubby_value *context_passages_message(const cubby_value *passages) {
    return cubby_count(passages) > 0 ? fence_message_take("passages", cubby_json_string(passages))
                                     : NULL;
}

/* A box says what it has, and anybody can change that. */
static cubby_value *box_message(const cubby_value *description) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    inert_append(&text, cubby_as_text(description));
    return message_new_take("system", cubby_string_take(&text));
}

static void push_entries(cubby_value *messages, const cubby_value *entries) {
    for (size_t i = 0; i < cubby_count(entries); i++) {
        cubby_array_push_take(messages, cubby_value_ref(entry_message(entries, i)));
    }
}

cubby_value *context_messages(const struct context *context) {
    /* A section that is absent leaves a null, which the repair drops. */
    CUBBY_AUTO_VALUE cubby_value *messages = cubby_array();
    push_entries(messages, context->prompt);
    cubby_array_push_take(messages, box_message(context->box));
    cubby_array_push_take(messages, fence_message_take("notes", cubby_value_ref(context->notes)));
    cubby_array_push_take(messages, context_summary_message(context->summary));
    cubby_array_push_take(
        messages, fence_message_take("files", files_unseen(context->files, context->history)));
    push_entries(messages, context->history);
    cubby_array_push_take(messages, context_passages_message(context->passages));
    push_entries(messages, context->turn);
    return layout_messages(messages);
}
