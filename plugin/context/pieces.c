/* Reads mentions and quotations out of LangBot's two kinds of run. */
#include "plugin/context/pieces.h"

#include "plugin/box/senders.h"
#include "plugin/context/message.h"

#include <string.h>

#define MAX_TEXT_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

static const char RESOURCES_OPENING[] = "\n\nMCP resource context selected by LangBot host:\n";
static const char LOST_MENTION[] = "@(unknown)";

static cubby_value *piece_take(cubby_value *text, const char *kind, cubby_value *member) {
    cubby_value *piece = part_new_take(text);
    cubby_object_set_take(piece, kind, member);
    return piece;
}

static cubby_text text_at(const cubby_value *parts, size_t index) {
    return cubby_get_text(cubby_at(parts, index), "text");
}

struct span {
    size_t first, end;
};

/* Takes a part's text off one end of `own`, if it is there. */
static bool take_off(cubby_text *own, cubby_text part, bool front) {
    if (part.size > own->size ||
        memcmp(own->data + (front ? 0 : own->size - part.size), part.data, part.size) != 0) {
        return false;
    }
    *own = (cubby_text){own->data + (front ? part.size : 0), own->size - part.size};
    return true;
}

/* A pipeline splices a quotation's parts among the sender's, and keeps the sender's own text in a
 * variable (pipeline/preproc/preproc.py). So the quotation is the run of parts that this lacks. A
 * quoted image that the model cannot see is "[Image]" in both. */
static struct span find_quotation(const cubby_value *parts, cubby_text own) {
    for (size_t first = 0; first < cubby_count(parts); first++) {
        cubby_text rest = own;
        size_t end = cubby_count(parts);
        while (end > first && take_off(&rest, text_at(parts, end - 1), false)) {
            end--;
        }
        for (size_t i = first; i < end; i++) {
            if (cubby_text_equals(text_at(parts, i), "[Image]")) {
                take_off(&rest, text_at(parts, i), true);
            }
        }
        if (rest.size == 0) {
            return (struct span){first, end};
        }
        if (!take_off(&own, text_at(parts, first), true)) {
            break;
        }
    }
    return (struct span){0};
}

/* A pipeline drops a mention, and leaves the spaces that stood round it. */
static bool lost_mention(cubby_text before, cubby_text next) {
    return cubby_text_trim(before).size > 0 &&
           (cubby_text_ends_with(before, " ") || cubby_text_starts_with(next, " "));
}

static cubby_value *joined(const cubby_value *parts, size_t first, size_t end, bool group) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_TEXT_BYTES);
    for (size_t i = first; i < end; i++) {
        cubby_buffer_append_text(&text, text_at(parts, i));
        if (group &&
            lost_mention(text_at(parts, i), text_at(parts, i + 1 < end ? i + 1 : SIZE_MAX))) {
            cubby_buffer_append_string(&text, LOST_MENTION);
        }
    }
    return cubby_string_take(&text);
}

cubby_value *pieces_of_pipeline(const cubby_value *parts, const cubby_value *own, bool group) {
    struct span quoted = cubby_value_is(own, CUBBY_STRING)
                             ? find_quotation(parts, cubby_as_text(own))
                             : (struct span){0};
    return CUBBY_ARRAY_OF(
        part_new_take(joined(parts, 0, quoted.first, group)),
        piece_take(joined(parts, quoted.first, quoted.end, group), "quote", cubby_object()),
        part_new_take(joined(parts, quoted.end, cubby_count(parts), group)));
}

static bool component_is(const cubby_value *component, const char *type) {
    return cubby_text_equals(cubby_get_text(component, "type"), type);
}

static void append_component(cubby_buffer *out, const cubby_value *component) {
    if (component_is(component, "At")) {
        CUBBY_AUTO_VALUE cubby_value *id = sender_name(cubby_get(component, "target"));
        cubby_text name = cubby_get_text(component, "display");
        cubby_buffer_append_string(out, "@");
        cubby_buffer_append_text(out, name.size > 0 ? name : cubby_as_text(id));
    } else if (component_is(component, "Plain")) {
        cubby_buffer_append_text(out, cubby_get_text(component, "text"));
    } else if (component_is(component, "AtAll")) {
        cubby_buffer_append_string(out, "@All");
    } else if (!component_is(component, "Source")) {
        cubby_buffer_printf(out, "[%s]", cubby_get_string(component, "type", "?"));
    }
}

static cubby_value *piece_of_component(const cubby_value *component) {
    if (component_is(component, "At")) {
        return piece_take(
            cubby_string(""), "mention",
            CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(component, "target"))},
                            {"name", cubby_value_ref(cubby_get(component, "display"))}));
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_TEXT_BYTES);
    const cubby_value *origin = cubby_get(component, "origin");
    for (size_t i = 0; i < cubby_count(origin); i++) {
        append_component(&text, cubby_at(origin, i));
    }
    return piece_take(cubby_string_take(&text), "quote",
                      CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(component, "sender_id"))}));
}

/* The input's text has a quotation as Python prints it, so the event is the better source. The
 * text also has the operator's pinned resources, which the event lacks. */
cubby_value *pieces_of_event(const cubby_value *run) {
    const cubby_value *chain = cubby_get_path(run, "event.data.message_chain");
    CUBBY_AUTO_VALUE cubby_value *pieces = cubby_array();
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(MAX_TEXT_BYTES);
    for (size_t i = 0; i < cubby_count(chain); i++) {
        const cubby_value *component = cubby_at(chain, i);
        if (component_is(component, "At") || component_is(component, "Quote")) {
            cubby_array_push_take(pieces, part_new_take(cubby_string_take(&words)));
            cubby_array_push_take(pieces, piece_of_component(component));
        } else {
            append_component(&words, component);
        }
    }
    if (cubby_count(pieces) == 0) {
        return NULL;
    }
    cubby_text text = cubby_as_text(cubby_get_path(run, "input.text"));
    cubby_buffer_append_string(&words, strstr(text.data, RESOURCES_OPENING) ?: "");
    cubby_array_push_take(pieces, part_new_take(cubby_string_take(&words)));
    return CUBBY_MOVE(pieces);
}
