/* History and state as rows, in the shapes that LangBot gives them. */
#include "tools/host/store/history.h"

#include <cubby/encoding.h>
#include <cubby/wait.h>
#include <string.h>

#define DEFAULT_PAGE_ITEMS 50
#define MAX_PAGE_ITEMS 100
#define MAX_PAGE_BYTES (CUBBY_MAX_MESSAGE_BYTES / 2)
#define MAX_CONTENT_CHARS 4000
#define MAX_STATE_BYTES ((size_t)256 << 10)

cubby_value *message_text(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    if (cubby_value_is(content, CUBBY_STRING)) {
        return cubby_value_ref(content);
    }
    cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (cubby_text_equals(cubby_get_text(part, "type"), "text")) {
            cubby_buffer_append_string(&text, text.size ? " " : "");
            cubby_buffer_append_text(&text, cubby_get_text(part, "text"));
        }
    }
    return cubby_string_take(&text);
}

static cubby_value *without_inline_data(const cubby_value *message) {
    cubby_value *kept = cubby_value_copy(message);
    const cubby_value *content = cubby_get(message, "content");
    if (!cubby_value_is(content, CUBBY_ARRAY)) {
        return kept;
    }
    cubby_value *parts = cubby_array();
    for (size_t i = 0; i < cubby_count(content); i++) {
        cubby_value *part = cubby_value_copy(cubby_at(content, i));
        const char *type = cubby_get_string(cubby_at(content, i), "type", "");
        if (strcmp(type, "image_base64") == 0 || strcmp(type, "file_base64") == 0) {
            cubby_object_set_take(part, type, NULL);
            cubby_object_set_take(part, "content_redacted", cubby_bool(true));
        }
        cubby_array_push_take(parts, part);
    }
    cubby_object_set_take(kept, "content", parts);
    return kept;
}

int history_add(database *database, const char *conversation, const char *event_id,
                const cubby_value *message, cubby_error *error) {
    char new_id[CUBBY_UUID_SIZE];
    cubby_random_uuid(new_id);
    CUBBY_AUTO_VALUE cubby_value *kept = without_inline_data(message);
    return database_run_take(
        database,
        "INSERT INTO history SELECT ?1, coalesce(max(seq), 0) + 1, ?2, ?3, ?4"
        " FROM history WHERE conversation = ?1",
        CUBBY_ARRAY_OF(cubby_string(conversation), cubby_string(event_id ? event_id : new_id),
                       cubby_json_string(kept), cubby_int(cubby_epoch_ms() / 1000)),
        NULL, error);
}

int history_annotate(database *database, const char *conversation, const char *event_id,
                     cubby_text text, cubby_error *error) {
    return database_run_take(
        database,
        "UPDATE history SET message ="
        " json_insert(message, '$.content[#]', json_object('type', 'text', 'text', ?3))"
        " WHERE conversation = ?1 AND seq = (SELECT seq FROM history"
        " WHERE conversation = ?1 AND event_id = ?2 ORDER BY seq DESC LIMIT 1)",
        CUBBY_ARRAY_OF(cubby_string(conversation), cubby_string(event_id), cubby_string_text(text)),
        NULL, error);
}

int history_latest(database *database, const char *conversation, int64_t *seq, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database,
                                "SELECT max(seq) AS seq FROM history WHERE conversation = ?",
                                CUBBY_ARRAY_OF(cubby_string(conversation)), &rows, error));
    *seq = cubby_get_int(cubby_at(rows, 0), "seq", 0);
    return 0;
}

/* Leaves `seq` as it is if the request has no such cursor. */
static int read_cursor(const cubby_value *request, const char *key, int64_t *seq,
                       cubby_error *error) {
    const char *text = cubby_get_string(request, key, "");
    char *end = NULL;
    *seq = text[0] ? strtoll(text, &end, 10) : cubby_get_int(request, key, *seq);
    return end && *end ? cubby_fail(error, CUBBY_INVALID, "%s is not a cursor", key) : 0;
}

static int add_item(cubby_value *items, const cubby_value *row, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    CUBBY_TRY(cubby_json_parse(cubby_get_text(row, "message"), &message, error));
    cubby_value *metadata =
        CUBBY_OBJECT_OF({"actor_id", cubby_value_ref(cubby_get(message, "actor_id"))});
    cubby_object_remove(message, "actor_id");
    cubby_object_remove(message, "asked_in");
    CUBBY_AUTO_VALUE cubby_value *text = message_text(message);
    int64_t seq = cubby_get_int(row, "seq", 0);
    cubby_text head = cubby_text_head_chars(cubby_as_text(text), MAX_CONTENT_CHARS);
    cubby_array_push_take(
        items, CUBBY_OBJECT_OF({"transcript_id", cubby_value_ref(cubby_get(row, "event_id"))},
                               {"event_id", cubby_value_ref(cubby_get(row, "event_id"))},
                               {"conversation_id", cubby_value_ref(cubby_get(row, "conversation"))},
                               {"thread_id", cubby_null()},
                               {"role", cubby_value_ref(cubby_get(message, "role"))},
                               {"item_type", cubby_string("message")},
                               {"content", cubby_string_text(head)},
                               {"content_json", cubby_value_ref(message)}, {"seq", cubby_int(seq)},
                               {"cursor", cubby_string_printf("%lld", (long long)seq)},
                               {"created_at", cubby_value_ref(cubby_get(row, "created_at"))},
                               {"metadata", metadata}, {"attachment_refs", cubby_array()}));
    return 0;
}

int history_page(database *database, const char *conversation, const cubby_value *request,
                 cubby_value **page, cubby_error *error) {
    int64_t limit = cubby_get_int(request, "limit", DEFAULT_PAGE_ITEMS);
    limit = limit < 0 ? 0 : limit > MAX_PAGE_ITEMS ? MAX_PAGE_ITEMS : limit;
    int64_t before = INT64_MAX, after = -1;
    bool forward = cubby_text_equals(cubby_get_text(request, "direction"), "forward");
    CUBBY_TRY(forward ? read_cursor(request, "after_cursor", &after, error)
                      : read_cursor(request, "before_cursor", &before, error));

    /* As in LangBot, forward with no cursor gives the newest first. */
    const char *sql =
        after >= 0 ? "SELECT * FROM history WHERE conversation = ? AND seq > ? ORDER BY seq LIMIT ?"
                   : "SELECT * FROM history WHERE conversation = ? AND seq < ?"
                     " ORDER BY seq DESC LIMIT ?";
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, sql,
                                CUBBY_ARRAY_OF(cubby_string(conversation),
                                               cubby_int(after >= 0 ? after : before),
                                               cubby_int(limit + 1)),
                                &rows, error));

    /* A page of long messages ends early, or the chat could never load its history again. */
    CUBBY_AUTO_VALUE cubby_value *items = cubby_array();
    size_t count = 0, bytes = 0;
    for (; count < cubby_count(rows) && count < (size_t)limit; count++) {
        bytes += cubby_get_text(cubby_at(rows, count), "message").size;
        if (count > 0 && bytes > MAX_PAGE_BYTES) {
            break;
        }
        CUBBY_TRY(add_item(items, cubby_at(rows, count), error));
    }
    bool more = cubby_count(rows) > count;
    const cubby_value *last = more ? cubby_at(items, count - 1) : NULL;
    *page =
        CUBBY_OBJECT_OF({"items", cubby_value_ref(items)},
                        {"next_cursor", cubby_value_ref(cubby_get(last, "cursor"))},
                        {"prev_cursor", cubby_value_ref(cubby_get(cubby_at(items, 0), "cursor"))},
                        {"has_more", cubby_bool(more)});
    return 0;
}

static cubby_value *owner_key(state_owner owner) {
    return cubby_string_printf("%s %s%s%s %s", owner.plugin, owner.scope, owner.account ? "@" : "",
                               owner.account ?: "", owner.subject);
}

int state_read_all(database *database, state_owner owner, cubby_value *parsed, cubby_value **values,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *found = cubby_object();
    CUBBY_TRY(database_run_take(database, "SELECT key, value FROM state WHERE owner = ?",
                                CUBBY_ARRAY_OF(owner_key(owner)), &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *json = cubby_get(cubby_at(rows, i), "value");
        cubby_value *value = NULL;
        CUBBY_TRY(cubby_json_parse(cubby_as_text(json), &value, error));
        cubby_array_push_take(parsed,
                              CUBBY_ARRAY_OF(cubby_value_ref(json), cubby_value_ref(value)));
        cubby_object_set_text_take(found, cubby_get_text(cubby_at(rows, i), "key"), value);
    }
    *values = CUBBY_MOVE(found);
    return 0;
}

int state_read_one(database *database, state_owner owner, const char *key,
                   const cubby_value *parsed, cubby_value **value, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(database, "SELECT value FROM state WHERE owner = ? AND key = ?",
                                CUBBY_ARRAY_OF(owner_key(owner), cubby_string(key)), &rows, error));
    const cubby_value *json = cubby_get(cubby_at(rows, 0), "value");
    for (size_t i = 0; json && i < cubby_count(parsed); i++) {
        if (cubby_value_equals(json, cubby_at(cubby_at(parsed, i), 0))) {
            *value = cubby_value_ref(cubby_at(cubby_at(parsed, i), 1));
            return 0;
        }
    }
    *value = cubby_null();
    return json ? cubby_json_parse(cubby_as_text(json), value, error) : 0;
}

int state_write(database *database, state_owner owner, const char *key, const cubby_value *value,
                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *present = cubby_value_ref(value);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(present);
    size_t size = cubby_as_text(json).size;
    if (size > MAX_STATE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "Value size %zu bytes exceeds limit %zu bytes",
                          size, MAX_STATE_BYTES);
    }
    return database_run_unsynced_take(
        database, "REPLACE INTO state VALUES (?, ?, ?)",
        CUBBY_ARRAY_OF(owner_key(owner), cubby_string(key), CUBBY_MOVE(json)), NULL, error);
}
