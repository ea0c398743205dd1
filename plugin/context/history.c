/* Reads the transcript. The checkpoint has LocalAgent's name and shape. */
#include "plugin/context/history.h"

#include "plugin/box/member.h"
#include "plugin/context/message.h"
#include "plugin/context/speaker.h"
#include "plugin/memory/condense.h"

#include <cubby/log.h>

/* Of messages that no summary covers. Beyond these, the latest are read. */
#define MAX_PAGES 200
#define MAX_ITEMS 5000
#define MAX_PAGE_ITEMS 100

#define KEY "runner.compaction.checkpoint"

static const char SCOPE[] = "conversation";
static const char SCHEMA[] = "langbot.local_agent.compaction_checkpoint.v1";

static const char *conversation_of(const struct link *link) {
    return cubby_as_string(
        cubby_get_path(link->context, "context.conversation_id"),
        cubby_as_string(cubby_get_path(link->context, "conversation.conversation_id"), NULL));
}

/* A summary tells of work in the box, so those who may not use it have a summary of their own. */
static cubby_value *checkpoint_key(const struct link *link) {
    return member_state_key(link, link->without_box ? KEY ".without_box" : KEY);
}

cubby_request history_checkpoint_request(const struct link *link) {
    CUBBY_AUTO_VALUE cubby_value *key = checkpoint_key(link);
    return cubby_request_state_get(SCOPE, cubby_as_string(key, ""));
}

void history_store_checkpoint(struct link *link, const cubby_value *summary,
                              const cubby_value *covers_until, int64_t tokens_before) {
    CUBBY_AUTO_VALUE cubby_value *checkpoint = CUBBY_OBJECT_OF(
        {"schema_version", cubby_string(SCHEMA)}, {"summary", cubby_value_ref(summary)},
        {"covers_until", cubby_value_ref(covers_until)},
        {"tokens_before", cubby_int(tokens_before)},
        {"created_at", cubby_int(cubby_epoch_ms() / 1000)},
        {"conversation_id", cubby_string(conversation_of(link))});
    CUBBY_AUTO_VALUE cubby_value *key = checkpoint_key(link);
    CUBBY_AUTO_REQUEST cubby_request request =
        cubby_request_state_set(SCOPE, cubby_as_string(key, ""), checkpoint);
    cubby_error error = {0};
    if (link_call(link, &request, NULL, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "run %s: the summary was not stored: %s", cubby_run_id(link->run),
                  error.message);
    }
}

static bool is_checkpoint_of(const cubby_value *stored, const char *conversation) {
    return cubby_text_equals(cubby_get_text(stored, "schema_version"), SCHEMA) &&
           cubby_text_equals(cubby_get_text(stored, "conversation_id"), conversation) &&
           cubby_text_trim(cubby_get_text(stored, "summary")).size > 0 &&
           *cubby_get_string(stored, "covers_until", "");
}

/* A transcript keeps no file's bytes, but the name tells the model what to look for. */
static cubby_value *with_files_named(const cubby_value *content) {
    cubby_value *parts = cubby_value_copy(content);
    for (size_t i = 0; cubby_value_is(content, CUBBY_ARRAY) && i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (part_is_file(part) || part_is(part, "image_url")) {
            cubby_array_set_take(parts, i, condense_part(part));
        }
    }
    return parts;
}

static cubby_value *item_message(const struct link *link, const cubby_value *item) {
    const cubby_value *whole = cubby_get(item, "content_json");
    cubby_value *message = message_new_take(cubby_get_string(item, "role", ""),
                                            cubby_string_text(cubby_get_text(item, "content")));
    for (size_t i = 0; cubby_value_is(whole, CUBBY_OBJECT) && i < cubby_count(whole); i++) {
        const cubby_value *member = cubby_at(whole, i);
        if (cubby_count(member) > 0 || cubby_as_text(member).size > 0) {
            cubby_object_set_text_take(message, cubby_key_at(whole, i), cubby_value_ref(member));
        }
    }
    CUBBY_AUTO_VALUE cubby_value *content = with_files_named(cubby_get(message, "content"));
    if (message_is(message, "user")) {
        cubby_value_free(message);
        return speaker_past_message(link, item, content);
    }
    cubby_object_set_take(message, "content", CUBBY_MOVE(content));
    return message;
}

static void add_item(const struct link *link, cubby_value *history, const cubby_value *item) {
    const char *current = cubby_as_string(cubby_get_path(link->context, "event.event_id"), "");
    if (*current && cubby_text_equals(cubby_get_text(item, "event_id"), current)) {
        return;
    }
    const char *cursor = cubby_get_string(item, "cursor", "");
    cubby_value *message = item_message(link, item), *mark = NULL;
    if (member_is_mark(cubby_get(message, "name"))) {
        mark = cubby_value_ref(cubby_get(message, "name"));
        cubby_object_remove(message, "name");
    }
    cubby_array_push_take(
        history,
        CUBBY_OBJECT_OF({"message", message}, {"cursor", *cursor ? cubby_string(cursor) : NULL},
                        {"mark", mark}, {"event", cubby_value_ref(cubby_get(item, "event_id"))},
                        {"sender", cubby_value_ref(cubby_get_path(item, "metadata.actor_id"))}));
}

/* With neither cursor, the latest page. */
static int load_page(struct link *link, const char *after, const char *before, int64_t items,
                     cubby_value **page, cubby_error *error) {
    CUBBY_AUTO_REQUEST cubby_request request =
        cubby_request_history(conversation_of(link), after, items);
    cubby_object_set_take(request.data, "before_cursor", cubby_string(before));
    return link_call(link, &request, page, error);
}

/* All that follows a cursor, or NULL. */
static cubby_value *load_forward(struct link *link, const char *after, int64_t page_items) {
    CUBBY_AUTO_VALUE cubby_value *history = cubby_array(), *asked = cubby_object();
    CUBBY_AUTO_VALUE cubby_value *cursor = cubby_string(after), *seen = cubby_object();
    while (cubby_count(asked) < MAX_PAGES && cubby_count(history) < MAX_ITEMS) {
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        if (load_page(link, cubby_as_string(cursor, ""), NULL, page_items, &page, NULL) < 0) {
            return NULL;
        }
        const cubby_value *items = cubby_get(page, "items");
        for (size_t i = 0; i < cubby_count(items); i++) {
            const char *place = cubby_get_string(cubby_at(items, i), "cursor", "");
            if (!*place || !cubby_get(seen, place)) {
                add_item(link, history, cubby_at(items, i));
                cubby_object_set_take(seen, place, cubby_bool(true));
            }
        }
        cubby_object_set_take(asked, cubby_as_string(cursor, ""), cubby_bool(true));
        const char *next = cubby_get_string(page, "next_cursor", "");
        if (!cubby_get_bool(page, "has_more", false) || !*next || cubby_get(asked, next)) {
            return CUBBY_MOVE(history);
        }
        cubby_value_free(cursor);
        cursor = cubby_string(next);
    }
    return NULL;
}

/* Adds a page's items, newest first. False once it meets the cursor `covered`, which may be NULL.
 */
static bool add_until(const struct link *link, cubby_value *newest_first, const cubby_value *items,
                      const char *covered) {
    for (size_t i = 0; i < cubby_count(items); i++) {
        if (covered && cubby_text_equals(cubby_get_text(cubby_at(items, i), "cursor"), covered)) {
            return false;
        }
        add_item(link, newest_first, cubby_at(items, i));
    }
    return true;
}

/* Back to the conversation's start, or to what a summary covers; with `one_page`, no further. */
static int load_backward(struct link *link, const char *covered, int64_t page_items, bool one_page,
                         cubby_value *history, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *newest_first = cubby_array(), *asked = cubby_object();
    CUBBY_AUTO_VALUE cubby_value *cursor = NULL;
    for (bool more = true; more; page_items = MAX_PAGE_ITEMS) {
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        if (load_page(link, NULL, cubby_as_string(cursor, NULL), page_items, &page, error) < 0) {
            return cubby_error_prefix(error, "cannot read the conversation's history");
        }
        const char *next = cubby_get_string(page, "next_cursor", "");
        more = add_until(link, newest_first, cubby_get(page, "items"), covered) && !one_page &&
               cubby_get_bool(page, "has_more", false) && *next && !cubby_get(asked, next) &&
               cubby_count(asked) < MAX_PAGES && cubby_count(newest_first) < MAX_ITEMS;
        cubby_object_set_take(asked, next, cubby_bool(true));
        cubby_value_free(cursor);
        cursor = cubby_string(next);
    }
    for (size_t i = cubby_count(newest_first); i-- > 0;) {
        cubby_array_push_take(history, cubby_value_ref(cubby_at(newest_first, i)));
    }
    return 0;
}

int history_load(struct link *link, const cubby_value *stored, const struct settings *settings,
                 struct context *context, cubby_error *error) {
    int64_t page_items = settings->history_limit;
    if (!conversation_of(link) || !cubby_host_offers(link->run, "history_page")) {
        return 0;
    }
    const char *covered = NULL;
    if (is_checkpoint_of(stored, conversation_of(link))) {
        covered = cubby_get_string(stored, "covers_until", NULL);
        context->summary = cubby_value_ref(cubby_get(stored, "summary"));
        CUBBY_AUTO_VALUE cubby_value *since = load_forward(link, covered, page_items);
        if (since) {
            list_extend(context->history, since);
            return 0;
        }
    }
    return load_backward(link, covered, page_items, settings->summary_tokens == 0, context->history,
                         error);
}
