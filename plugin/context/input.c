/* Strangers write all of this, so what is not a sender's own words is bounded and fenced. */
#include "plugin/context/input.h"

#include "plugin/context/attached.h"
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/context/speaker.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_FACTS_CHARS 32000
#define PREVIEW_WRAPPER_CHARS 32

static const char NO_WORDS[] = "The sender called you and wrote nothing. If they quote a question "
                               "or a request, or have just made one themselves, it is now meant "
                               "for you: answer it. Otherwise ask in a few words what they want.";

cubby_value *input_text(const cubby_value *input) {
    cubby_text text = cubby_get_text(input, "text");
    return text.size > 0 ? cubby_string_text(text)
                         : content_text(cubby_get(input, "contents"), "\n");
}

static size_t json_chars(const cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
    return cubby_text_count_chars(cubby_as_text(json));
}

static bool any_with(const cubby_value *attachments, const char *key) {
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        if (cubby_get(cubby_at(attachments, i), key)) {
            return true;
        }
    }
    return false;
}

/* Whether nothing among the parts is the sender's own, and the host has not said what to do. */
static bool is_bare(const cubby_value *parts) {
    for (size_t i = 0; i < cubby_count(parts); i++) {
        const char *fence = cubby_get_string(cubby_at(parts, i), "fence", NULL);
        if (!fence || strcmp(fence, "remark") == 0) {
            return false;
        }
    }
    return true;
}

cubby_value *input_user_message(const struct link *link, const cubby_value *item,
                                const cubby_value *attachments) {
    cubby_value *parts = speaker_parts(link, item);
    const cubby_value *contents = cubby_get_path(item, "input.contents");
    bool imported = any_with(attachments, "path");
    for (size_t i = 0; i < cubby_count(contents); i++) {
        const cubby_value *part = cubby_at(contents, i);
        if (part_is_image(part) || (part_is_file(part) && !imported)) {
            cubby_array_push_take(parts, cubby_value_ref(part));
        }
    }
    cubby_value *attached = attached_text(attachments);
    if (attached) {
        /* Models keep better to a request that comes after its material. */
        bool has_header = cubby_text_equals(cubby_get_text(cubby_at(parts, 0), "fence"), "sent");
        cubby_array_insert_take(parts, has_header ? 1 : 0,
                                fence_part_take(ATTACHED_FENCE, attached));
    } else if (is_bare(parts) && speaker_is_in_group(link->context) &&
               cubby_text_equals(cubby_as_text(cubby_get_path(item, "event.event_type")),
                                 "message.received")) {
        cubby_array_push_take(parts, fence_part_take("remark", cubby_string(NO_WORDS)));
    }
    return message_new_take("user", parts);
}

/* A member as it is, or the start of its JSON. Quoting that again at most doubles it. */
static cubby_value *clipped(const cubby_value *member, size_t max_chars) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(member);
    cubby_text text = cubby_as_text(json);
    if (cubby_text_count_chars(text) <= max_chars) {
        return cubby_value_ref(member);
    }
    cubby_text head = cubby_text_head_chars(text, (max_chars - PREVIEW_WRAPPER_CHARS) / 2);
    return CUBBY_OBJECT_OF({"truncated", cubby_bool(true)}, {"preview", cubby_string_text(head)});
}

/* LangBot puts its own bookkeeping in every pipeline message. It tells a model nothing. */
static bool has_event_data(const cubby_value *run) {
    static const char *const routine[] = {"instance_uuid", "workspace_uuid", "placement_generation",
                                          "type", "time"};
    const cubby_value *data = cubby_get_path(run, "event.data");
    bool pipeline = cubby_as_bool(cubby_get_path(run, "delivery.automatic_reply"), false);
    size_t ignored = 0;
    for (size_t i = 0; pipeline && i < CUBBY_COUNT(routine); i++) {
        ignored += cubby_get(data, routine[i]) != NULL;
    }
    return cubby_count(data) > ignored;
}

cubby_value *input_event_facts(const cubby_value *run) {
    const cubby_value *event = cubby_get(run, "event");
    const char *type = cubby_get_string(event, "event_type", "message.received");
    if (strcmp(type, "message.received") == 0 && !has_event_data(run)) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *facts = CUBBY_OBJECT_OF(
        {"event_type", cubby_string(type)}, {"source", cubby_value_ref(cubby_get(event, "source"))},
        {"data", cubby_value_ref(cubby_get(event, "data"))},
        {"actor", cubby_value_ref(cubby_get(run, "actor"))},
        {"subject", cubby_value_ref(cubby_get(run, "subject"))});
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_value_copy(facts);
    for (size_t cap = MAX_FACTS_CHARS; json_chars(shown) > MAX_FACTS_CHARS; cap = cap * 3 / 4) {
        for (size_t i = 0; i < cubby_count(facts); i++) {
            cubby_object_set_text_take(shown, cubby_key_at(facts, i),
                                       clipped(cubby_at(facts, i), cap));
        }
    }
    return fence_message_take("event", cubby_json_string(shown));
}
