/* Writes a message's header, and its pieces as words and quotations. */
#include "plugin/context/speaker.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/context/pieces.h"

#include <string.h>

#define MAX_TEXT_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

bool speaker_is_in_group(const cubby_value *run) {
    return cubby_text_equals(cubby_as_text(reuse_key_name(run, "launcher_type")), "group");
}

static bool is_langbot_pipeline(const cubby_value *run) {
    return cubby_as_text(cubby_get_path(run, "runtime.langbot_version")).size > 0 &&
           cubby_as_bool(cubby_get_path(run, "delivery.automatic_reply"), false);
}

/* By its name if it has one, which spares looking for the machine's zone again. */
static bool find_zone(const struct link *link, time_t moment, cubby_zone *zone) {
    return cubby_zone_find(cubby_text_of(link->zone.name), moment, zone, NULL) == 0 ||
           cubby_zone_find(cubby_as_text(link->settings->time_zone), moment, zone, NULL) == 0;
}

/* NULL if the moment is unknown, or the operator wants no date. */
static cubby_value *local_time(const struct link *link, time_t moment) {
    cubby_zone zone;
    if (moment <= 0 || !link->settings->date_grounding || !find_zone(link, moment, &zone)) {
        return NULL;
    }
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    time_t wall = moment + zone.offset_s;
    struct tm fields;
    char text[32];
    return gmtime_r(&wall, &fields) && strftime(text, sizeof text, "%Y-%m-%d %H:%M", &fields)
               ? cubby_string_printf("%s %s", days[fields.tm_wday], text)
               : NULL;
}

static void add_header(cubby_value *parts, const struct link *link, const cubby_value *actor,
                       time_t moment, time_t written) {
    bool group = speaker_is_in_group(link->context);
    cubby_value *at = local_time(link, moment);
    if (at || group) {
        cubby_value *attributes = CUBBY_OBJECT_OF(
            {"by", group ? cubby_string_text(cubby_get_text(actor, "actor_name")) : NULL},
            {"id", group ? sender_name(cubby_get(actor, "actor_id")) : NULL}, {"at", at},
            {"written_earlier", local_time(link, written)});
        cubby_array_push_take(parts, fence_tagged_part_take("sent", attributes, NULL));
    }
}

static cubby_value *text_parts(const cubby_value *content) {
    if (cubby_value_is(content, CUBBY_STRING)) {
        return CUBBY_ARRAY_OF(part_new_take(cubby_value_ref(content)));
    }
    cubby_value *parts = cubby_array();
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (part_is(part, "text") && cubby_get_text(part, "text").size > 0) {
            cubby_array_push_take(parts, cubby_value_ref(part));
        }
    }
    return parts;
}

/* Another member chose the name, so it must not read as the sender's words. */
static void append_mention(cubby_buffer *out, const cubby_value *member) {
    CUBBY_AUTO_VALUE cubby_value *id = sender_name(cubby_get(member, "id"));
    cubby_text name = cubby_get_text(member, "name");
    cubby_buffer_append_string(out, name.size > 0 ? "@\"" : "@");
    fence_append_name(out, name);
    cubby_buffer_printf(out, "%s(id %s)", name.size > 0 ? "\" " : "", cubby_as_string(id, ""));
}

static void end_words(cubby_value *parts, cubby_buffer *words) {
    if (cubby_text_trim(cubby_buffer_text(words)).size > 0) {
        cubby_array_push_take(parts, part_new_take(cubby_string_take(words)));
    }
    cubby_buffer_clear(words);
}

static cubby_value *quotation(cubby_text text, const cubby_value *author) {
    return fence_tagged_part_take(
        "quote",
        CUBBY_OBJECT_OF({"by", cubby_string_text(cubby_get_text(author, "name"))},
                        {"id", sender_name(cubby_get(author, "id"))}),
        cubby_string_text(text));
}

/* Only text is taken from a piece, so that no host's part can name a fence. */
static void add_pieces(cubby_value *parts, const cubby_value *pieces) {
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(MAX_TEXT_BYTES);
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        const cubby_value *piece = cubby_at(pieces, i), *author = cubby_get(piece, "quote");
        const cubby_value *member = cubby_get(piece, "mention");
        cubby_text text = cubby_get_text(piece, "text");
        if (author || (!member && !cubby_get(cubby_at(pieces, i - 1), "mention"))) {
            end_words(parts, &words);
        }
        if (member) {
            append_mention(&words, member);
        } else if (cubby_get(piece, "overheard")) {
            cubby_array_push_take(parts, fence_part_take("overheard", cubby_string_text(text)));
        } else if (cubby_get(piece, "remark")) {
            cubby_array_push_take(
                parts, fence_part_take("remark", cubby_string_text(cubby_text_trim(text))));
        } else if (!author) {
            cubby_buffer_append_text(&words, text);
        } else if (text.size > 0) {
            cubby_array_push_take(parts, quotation(text, author));
        }
    }
    end_words(parts, &words);
}

static bool any_is_named(const cubby_value *parts) {
    for (size_t i = 0; i < cubby_count(parts); i++) {
        const cubby_value *part = cubby_at(parts, i);
        if (cubby_get(part, "quote") || cubby_get(part, "mention") ||
            cubby_get(part, "overheard") || cubby_get(part, "remark")) {
            return true;
        }
    }
    return false;
}

/* The parts, if they say all that `text` does. Otherwise `text`, and the parts that it lacks. */
static cubby_value *input_pieces(const cubby_value *input) {
    CUBBY_AUTO_VALUE cubby_value *parts = text_parts(cubby_get(input, "contents"));
    CUBBY_AUTO_VALUE cubby_value *whole = content_text(parts, "");
    cubby_text text = cubby_get_text(input, "text");
    if (text.size == 0 || any_is_named(parts) ||
        cubby_value_equals(whole, cubby_get(input, "text"))) {
        return CUBBY_MOVE(parts);
    }
    cubby_value *pieces = CUBBY_ARRAY_OF(part_new_take(cubby_string_text(text)));
    for (size_t i = 0; i < cubby_count(parts); i++) {
        cubby_text more = cubby_get_text(cubby_at(parts, i), "text");
        if (!memmem(text.data, text.size, more.data, more.size)) {
            cubby_array_push_take(pieces, cubby_value_ref(cubby_at(parts, i)));
        }
    }
    return pieces;
}

static void add_said(cubby_value *parts, const struct link *link, const cubby_value *pieces,
                     const cubby_value *own) {
    CUBBY_AUTO_VALUE cubby_value *known =
        is_langbot_pipeline(link->context)
            ? pieces_of_pipeline(pieces, own, speaker_is_in_group(link->context))
            : cubby_value_ref(pieces);
    add_pieces(parts, known);
}

cubby_value *speaker_parts(const struct link *link, const cubby_value *item) {
    cubby_value *parts = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *pieces =
        pieces_of_event(item) ?: input_pieces(cubby_get(item, "input"));
    /* The host's clock, as in its transcript. A platform's may be anything. */
    add_header(parts, link, cubby_get(item, "actor"),
               cubby_get_int(item, "claimed_at", link->zone.now),
               cubby_as_int(cubby_get_path(item, "metadata.written_at"), 0));
    add_said(parts, link, pieces, cubby_get_path(item, "variables.user_message_text"));
    return parts;
}

cubby_value *speaker_past_message(const struct link *link, const cubby_value *item,
                                  const cubby_value *content) {
    cubby_value *parts = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *pieces = text_parts(content);
    add_header(parts, link, cubby_get(item, "metadata"), cubby_get_int(item, "created_at", 0), 0);
    add_said(parts, link, pieces, NULL);
    for (size_t i = 0; i < cubby_count(content); i++) {
        if (!part_is(cubby_at(content, i), "text")) {
            cubby_array_push_take(parts, cubby_value_ref(cubby_at(content, i)));
        }
    }
    return message_new_take("user", parts);
}
