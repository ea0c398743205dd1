/* Our host says what each piece of a message is: a text part may have `quote` or `mention`, with
 * the {id, name} of a member. LangBot's messages are first brought into that form. */
#include "plugin/context/speaker.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/settings.h"

#include <string.h>

#define MAX_TEXT_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

static const char LOST_MENTION[] = "@(unknown)";

bool speaker_is_in_group(const cubby_value *run) {
    CUBBY_AUTO_VALUE cubby_value *names = reuse_key_names(run);
    return cubby_text_equals(cubby_get_text(names, "launcher_type"), "group");
}

static bool is_langbot_pipeline(const cubby_value *run) {
    return cubby_as_text(cubby_get_path(run, "runtime.langbot_version")).size > 0 &&
           cubby_as_bool(cubby_get_path(run, "delivery.automatic_reply"), false);
}

/* NULL if the moment is unknown, or the operator wants no date. */
static cubby_value *local_time(const struct link *link, time_t moment) {
    struct settings settings = settings_read(cubby_run_manifest(link->run), link->context);
    struct zone zone;
    if (moment <= 0 || !settings.date_grounding ||
        zone_find(cubby_as_text(settings.time_zone), moment, &zone, NULL) < 0) {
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
                       time_t moment) {
    bool group = speaker_is_in_group(link->context);
    cubby_value *at = local_time(link, moment);
    if (at || group) {
        cubby_value *attributes = CUBBY_OBJECT_OF(
            {"by", group ? cubby_string_text(cubby_get_text(actor, "actor_name")) : NULL},
            {"id", group ? sender_name(cubby_get(actor, "actor_id")) : NULL}, {"at", at});
        cubby_array_push_take(parts, fence_tagged_part_take("sent", attributes, NULL));
    }
}

static cubby_value *piece_take(cubby_value *text, const char *kind, cubby_value *member) {
    cubby_value *piece = part_new_take(text);
    cubby_object_set_take(piece, kind, member);
    return piece;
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

static cubby_value *pipeline_pieces(const cubby_value *parts, const cubby_value *own, bool group) {
    struct span quoted = cubby_value_is(own, CUBBY_STRING)
                             ? find_quotation(parts, cubby_as_text(own))
                             : (struct span){0};
    return CUBBY_ARRAY_OF(
        part_new_take(joined(parts, 0, quoted.first, group)),
        piece_take(joined(parts, quoted.first, quoted.end, group), "quote", cubby_object()),
        part_new_take(joined(parts, quoted.end, cubby_count(parts), group)));
}

static void append_mention(cubby_buffer *out, cubby_text shown, const cubby_value *member) {
    CUBBY_AUTO_VALUE cubby_value *id = sender_name(cubby_get(member, "id"));
    cubby_buffer_append_text(out, shown);
    if (cubby_as_text(id).size > 0) {
        cubby_buffer_printf(out, " (id %s)", cubby_as_string(id, ""));
    }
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
        if (!author) {
            append_mention(&words, text, member);
        } else if (text.size > 0) {
            cubby_array_push_take(parts, quotation(text, author));
        }
    }
    end_words(parts, &words);
}

static bool any_is_named(const cubby_value *parts) {
    for (size_t i = 0; i < cubby_count(parts); i++) {
        if (cubby_get(cubby_at(parts, i), "quote") || cubby_get(cubby_at(parts, i), "mention")) {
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
        cubby_text more = text_at(parts, i);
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
            ? pipeline_pieces(pieces, own, speaker_is_in_group(link->context))
            : cubby_value_ref(pieces);
    add_pieces(parts, known);
}

cubby_value *speaker_parts(const struct link *link, const cubby_value *item) {
    cubby_value *parts = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *pieces = input_pieces(cubby_get(item, "input"));
    /* The host's clock, as in its transcript. A platform's may be anything. */
    add_header(parts, link, cubby_get(item, "actor"),
               cubby_get_int(item, "claimed_at", link->zone.now));
    add_said(parts, link, pieces, cubby_get_path(item, "variables.user_message_text"));
    return parts;
}

cubby_value *speaker_past_message(const struct link *link, const cubby_value *item,
                                  const cubby_value *content) {
    cubby_value *parts = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *pieces = text_parts(content);
    add_header(parts, link, cubby_get(item, "metadata"), cubby_get_int(item, "created_at", 0));
    add_said(parts, link, pieces, NULL);
    for (size_t i = 0; i < cubby_count(content); i++) {
        if (!part_is(cubby_at(content, i), "text")) {
            cubby_array_push_take(parts, cubby_value_ref(cubby_at(content, i)));
        }
    }
    return message_new_take("user", parts);
}
