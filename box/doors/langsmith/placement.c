/* Finds a request's replica. What no one replica knows is put together from what each tells the
 * client through the API itself. */
#include "box/doors/langsmith/placement.h"

#include "box/doors/langsmith/call.h"
#include "box/service/forward.h"

#include <ctype.h>
#include <string.h>

#define SNAPSHOT_PAGE_SIZE 50
#define MAX_TARGET_BYTES 65536

/* This replica, as NULL, and the others that are up. */
typedef struct everyone {
    replica_list others;
    cubby_error absence; /* Its code is 0 if all are there. */
} everyone;

static void call_roll(const api_call *call, everyone *all) {
    if (cluster_roll_call(call->state->context->cluster, call->wait, &all->others, &all->absence) ==
        0) {
        all->absence.code = 0;
    }
}

static replica *replica_at(const everyone *all, size_t index) {
    return index == 0 ? NULL : all->others.each[index - 1];
}

static int check_all_there(const everyone *all, cubby_error *error) {
    return all->absence.code < 0 ? cubby_fail(error, all->absence.code, "%s", all->absence.message)
                                 : 0;
}

static cubby_value *path_of(const char *kind, const char *name) {
    cubby_buffer path = cubby_buffer_init(MAX_TARGET_BYTES);
    cubby_buffer_printf(&path, LANGSMITH_PREFIX "/%s/", kind);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        cubby_buffer_printf(&path, isalnum(*at) ? "%c" : "%%%02X", *at);
    }
    return cubby_string_take(&path);
}

static int by_age(const cubby_value *left, const cubby_value *right) {
    return strcmp(cubby_get_string(left, "created_at", ""),
                  cubby_get_string(right, "created_at", ""))
               ?: strcmp(cubby_get_string(left, "id", ""), cubby_get_string(right, "id", ""));
}

typedef struct located {
    cubby_value *snapshot; /* NULL if there is none. */
    replica *owner;
    bool is_everywhere; /* As the built-in one is. */
} located;

static void located_clear(located *seen) {
    cubby_value_free(seen->snapshot);
}
#define AUTO_LOCATED CUBBY_CLEANUP(located_clear)

/* A tag can be on one snapshot of each replica. It means the newest. */
static int snapshot_locate(const api_call *call, const char *reference, located *seen,
                           cubby_error *error) {
    everyone all;
    call_roll(call, &all);
    CUBBY_AUTO_VALUE cubby_value *path = path_of("snapshots", reference);
    size_t copies = 0;
    for (size_t i = 0; i <= all.others.count; i++) {
        CUBBY_AUTO_VALUE cubby_value *found = NULL;
        int result = door_fetch(call->request, replica_at(&all, i), cubby_as_text(path).data, "",
                                &found, error);
        CUBBY_TRY(result == CUBBY_NOT_FOUND ? 0 : result);
        copies +=
            found && cubby_value_equals(cubby_get(found, "id"), cubby_get(seen->snapshot, "id"));
        if (found && (!seen->snapshot || by_age(found, seen->snapshot) > 0)) {
            cubby_value_free(seen->snapshot);
            *seen = (located){CUBBY_MOVE(found), replica_at(&all, i)};
        }
    }
    seen->is_everywhere = seen->snapshot && copies == all.others.count;
    bool by_id = cubby_text_equals(cubby_get_text(seen->snapshot, "id"), reference);
    return by_id ? 0 : check_all_there(&all, error);
}

static int follow_snapshot(const api_call *call, const char *reference, cubby_error *error) {
    AUTO_LOCATED located seen = {0};
    CUBBY_TRY(snapshot_locate(call, reference, &seen, error));
    return door_forward_to(call->request, seen.owner, error);
}

static int place_new_box(const api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    if (door_peek_json(call->request, &body, error) < 0) {
        return error->code == CUBBY_INVALID ? 0 : error->code; /* The handler words that. */
    }
    static const char *const sources[] = {"snapshot_id", "snapshot", "snapshot_name"};
    for (size_t i = 0; i < CUBBY_COUNT(sources); i++) {
        const char *reference = cubby_get_string(body, sources[i], "");
        AUTO_LOCATED located seen = {0};
        CUBBY_TRY(*reference ? snapshot_locate(call, reference, &seen, error) : 0);
        if (*reference && !seen.is_everywhere) {
            return door_forward_to(call->request, seen.owner, error);
        }
    }
    cluster_target target = {{LANGSMITH_DOOR, "", cubby_get_string(body, "name", NULL)},
                             .may_create = true};
    return door_forward(call->request, &target, error);
}

/* Of two equal parameters the service takes the last, so the client's own paging is overridden. */
static int fetch_pages(const api_call *call, replica *other, cubby_value *items,
                       cubby_error *error) {
    const cubby_value *head = door_head(call->request);
    CUBBY_AUTO_VALUE cubby_value *cursor = cubby_string("0");
    while (cubby_as_string(cursor, NULL)) {
        CUBBY_AUTO_VALUE cubby_value *query =
            cubby_string_printf("%s&page_size=500&cursor=%s", cubby_get_string(head, "query", ""),
                                cubby_as_text(cursor).data);
        CUBBY_AUTO_VALUE cubby_value *page = NULL;
        CUBBY_TRY(door_fetch(call->request, other, cubby_get_string(head, "path", ""),
                             cubby_as_text(query).data, &page, error));
        const cubby_value *more = cubby_get(page, "items");
        for (size_t i = 0; i < cubby_count(more); i++) {
            const cubby_value *item = cubby_at(more, i);
            cubby_object_set_text_take(items, cubby_get_text(item, "id"), cubby_value_ref(item));
        }
        cubby_value_free(cursor);
        cursor = cubby_value_ref(cubby_get(page, "next_cursor"));
    }
    return 0;
}

static int compare_items(const void *left, const void *right) {
    return by_age(*(const cubby_value *const *)left, *(const cubby_value *const *)right);
}

static int list_all(api_call *call, const char *key, int64_t page_size, bool newest_first,
                    cubby_error *error) {
    everyone all;
    call_roll(call, &all);
    CUBBY_TRY(check_all_there(&all, error));
    CUBBY_AUTO_VALUE cubby_value *items =
        cubby_object(); /* By id, since all have the built-in snapshot. */
    for (size_t i = 0; i <= all.others.count; i++) {
        CUBBY_TRY(fetch_pages(call, replica_at(&all, i), items, error));
    }
    size_t count = cubby_count(items);
    CUBBY_AUTO_FREE const cubby_value **order = calloc(count + 1, sizeof(const cubby_value *));
    if (!order) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        order[i] = cubby_at(items, i);
    }
    qsort((void *)order, count, sizeof(const cubby_value *), compare_items);
    CUBBY_AUTO_VALUE cubby_value *sorted = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(sorted, cubby_value_ref(order[newest_first ? count - 1 - i : i]));
    }
    return api_reply_page(call, key, sorted, page_size, error);
}

/* Each tag that any replica has under the name, with the snapshot that it means. */
static int list_tags(api_call *call, cubby_error *error) {
    everyone all;
    call_roll(call, &all);
    CUBBY_TRY(check_all_there(&all, error));
    CUBBY_AUTO_VALUE cubby_value *path = path_of("snapshots-by-name", call->name);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_AUTO_VALUE cubby_value *by_tag = cubby_object();
    for (size_t i = 0; i <= all.others.count; i++) {
        CUBBY_AUTO_VALUE cubby_value *part = NULL;
        int result = door_fetch(call->request, replica_at(&all, i), cubby_as_text(path).data, "",
                                &part, error);
        CUBBY_TRY(result == CUBBY_NOT_FOUND ? 0 : result);
        const cubby_value *tags = cubby_get(part, "tags");
        for (size_t j = 0; j < cubby_count(tags); j++) {
            cubby_object_set_text_take(by_tag, cubby_get_text(cubby_at(tags, j), "tag"), NULL);
        }
        reply = reply || !part ? reply : cubby_value_copy(part);
    }
    CUBBY_AUTO_VALUE cubby_value *tags = cubby_array();
    for (size_t i = 0; i < cubby_count(by_tag); i++) {
        const char *tag = cubby_key_at(by_tag, i).data;
        CUBBY_AUTO_VALUE cubby_value *reference = cubby_string_printf("%s:%s", call->name, tag);
        AUTO_LOCATED located seen = {0};
        CUBBY_TRY(snapshot_locate(call, cubby_as_text(reference).data, &seen, error));
        cubby_array_push_take(
            tags,
            CUBBY_OBJECT_OF({"tag", cubby_string(tag)},
                            {"snapshot_id", cubby_value_ref(cubby_get(seen.snapshot, "id"))}));
    }
    if (!reply) {
        return 0;
    }
    cubby_object_set_take(reply, "tags", CUBBY_MOVE(tags));
    return api_reply_take(call, 200, CUBBY_MOVE(reply), error);
}

static int place_named(api_call *call, cubby_text kind, bool reads, cubby_error *error) {
    if (cubby_text_equals(kind, "boxes") || cubby_text_equals(kind, "data")) {
        const char *name = cubby_text_equals(kind, "boxes") ? call->name : NULL;
        return door_forward(call->request,
                            &(cluster_target){{LANGSMITH_DOOR, "", name}, call->name}, error);
    }
    if (cubby_text_equals(kind, "snapshots")) {
        return follow_snapshot(call, call->name, error);
    }
    return reads && cubby_text_equals(kind, "snapshots-by-name") ? list_tags(call, error) : 0;
}

static int place(api_call *call, cubby_error *error) {
    cubby_text kind = cubby_text_of(door_part(call->request, "kind"));
    cubby_text method = cubby_get_text(door_head(call->request), "method");
    bool reads = cubby_text_equals(method, "GET");
    if (call->name) {
        return place_named(call, kind, reads, error);
    }
    if (cubby_text_equals(kind, "boxes")) {
        return reads ? list_all(call, "sandboxes", INT32_MAX, false, error)
               : cubby_text_equals(method, "POST") ? place_new_box(call, error)
                                                   : 0;
    }
    return reads && cubby_text_equals(kind, "snapshots")
               ? list_all(call, "snapshots", SNAPSHOT_PAGE_SIZE, true, error)
               : 0;
}

int langsmith_place(void *state, door_request *request, cubby_error *error) {
    api_call call = {state, request, door_wait(request), door_part(request, "name")};
    return place(&call, error);
}
