/* The control routes for snapshots, whose notes are {run_config, labels, description, ticket}. */
#include "box/doors/langsmith/fields.h"
#include "box/doors/langsmith/routes.h"
#include "box/engine/snapshot.h"

#include <cubby/encoding.h>
#include <string.h>

#define ANSWER_MS 5000 /* The client waits 10 s. */
#define DEFAULT_PAGE_SIZE 50

static const field capture_fields[] = {
    {"name", FIELD_REQUIRED | API_NAME},
    {"tag", API_NAME},
    {"run_config", FIELD_OBJECT},
    {"labels", API_TEXTS},
    {"description", FIELD_STRING},
    {"fs_capacity_bytes", API_COUNT},
    {"confirm_allow_snapshot_secret_values", FIELD_BOOL},
    {"docker_image", API_REFUSED},
    {"image_config", API_REFUSED},
    {"checkpoint", API_REFUSED},
    {"include", API_REFUSED},
    {"include_memory", API_REFUSED},
    {"startup_command", API_REFUSED},
    {0},
};

static cubby_value *member(const cubby_value *snapshot, const char *path) {
    return cubby_value_ref(cubby_get_path(snapshot, path));
}

static cubby_value *snapshot_show(const api_call *call, const cubby_value *snapshot) {
    const char *status = cubby_get_string(snapshot, "status", "ready");
    bool tagged = field_get(snapshot, "tag") && strcmp(status, "ready") == 0;
    cubby_value *made_at = door_time(cubby_get_int(snapshot, "created_at_ms", 0));
    return CUBBY_OBJECT_OF(
        {"id", member(snapshot, "id")}, {"name", member(snapshot, "name")},
        {"status", cubby_string(status)}, {"status_message", member(snapshot, "failure.message")},
        {"tags", tagged ? CUBBY_ARRAY_OF(member(snapshot, "tag")) : cubby_array()},
        {"fs_capacity_bytes", cubby_int(call->state->context->settings->engine.disk_bytes)},
        {"fs_used_bytes", member(snapshot, "size_bytes")},
        {"source_sandbox_id", member(snapshot, "source_box")}, {"created_at", made_at},
        {"updated_at", cubby_value_ref(made_at)},
        {"run_config", member(snapshot, "notes.run_config")},
        {"labels", member(snapshot, "notes.labels")},
        {"description", member(snapshot, "notes.description")});
}

static int snapshots_all(const api_call *call, cubby_value **all, cubby_error *error) {
    return snapshot_list(call->state->context->engine, LANGSMITH_DOOR, all, error);
}

int api_snapshot_find(const api_call *call, const char *reference, cubby_value **snapshot,
                      cubby_error *error) {
    int result =
        snapshot_find(call->state->context->engine, LANGSMITH_DOOR, reference, snapshot, error);
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(result == CUBBY_NOT_FOUND && *reference ? snapshots_all(call, &all, error) : 0);
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *ticket = cubby_get_path(cubby_at(all, i), "notes.ticket");
        if (cubby_text_equals(cubby_as_text(ticket), reference)) {
            *snapshot = cubby_value_ref(cubby_at(all, i));
            return 0;
        }
    }
    return result;
}

static int plan_make(const api_call *call, cubby_value **plan, cubby_error *error) {
    const cubby_value *body = call->body, *asked = cubby_get(body, "run_config");
    CUBBY_TRY(fields_check(body, capture_fields, API_CLOSED, error));
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    const cubby_value *earlier = cubby_get_path(description, "spec.notes");
    CUBBY_TRY(run_config_check(asked, cubby_get_bool(earlier, "as_root", false), error));
    char ticket[CUBBY_UUID_SIZE];
    cubby_random_uuid(ticket);
    cubby_value *notes = CUBBY_OBJECT_OF(
        {"run_config", run_config_merge(cubby_get(earlier, "run_config"), asked)},
        {"labels", member(body, "labels")}, {"description", member(body, "description")},
        {"ticket", cubby_string(ticket)});
    *plan = CUBBY_OBJECT_OF({"id", cubby_string(ticket)}, {"name", member(body, "name")},
                            {"tag", member(body, "tag")}, {"notes", notes},
                            {"source_box", cubby_string(box_id(call->box))},
                            {"created_at_ms", cubby_int(cubby_epoch_ms())});
    return 0;
}

int api_snapshot_capture(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *plan = NULL;
    CUBBY_TRY(plan_make(call, &plan, error));
    CUBBY_TRY(capture_begin(call->state->captures, call->box, plan, error));
    CUBBY_AUTO_VALUE cubby_value *snapshot =
        capture_await(call->state->captures, cubby_get_text(plan, "id").data,
                      cubby_wait_within(call->wait, ANSWER_MS));
    const cubby_value *failure = cubby_get(snapshot, "failure");
    if (failure) {
        return cubby_fail(error, (int)cubby_get_int(failure, "code", CUBBY_SYSTEM), "%s",
                          cubby_get_text(failure, "message").data);
    }
    return api_reply_take(call, 201, snapshot_show(call, snapshot), error);
}

int api_snapshot_get(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *snapshot =
        capture_await(call->state->captures, call->name, cubby_wait_for(0));
    if (!cubby_get(snapshot, "status")) {
        cubby_value_clear(&snapshot); /* It may have been deleted, or lost its tag, since. */
        CUBBY_TRY(api_snapshot_find(call, call->name, &snapshot, error));
    }
    return api_reply_take(call, 200, snapshot_show(call, snapshot), error);
}

int api_snapshot_list(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(snapshots_all(call, &all, error));
    const char *part = door_query(call->request, "name_contains");
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_array();
    for (size_t i = 0; i < cubby_count(all); i++) {
        if (!part || strcasestr(cubby_get_text(cubby_at(all, i), "name").data, part)) {
            cubby_array_push_take(shown, snapshot_show(call, cubby_at(all, i)));
        }
    }
    return api_reply_page(call, "snapshots", shown, DEFAULT_PAGE_SIZE, error);
}

int api_snapshot_tags(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(snapshots_all(call, &all, error));
    CUBBY_AUTO_VALUE cubby_value *tags = cubby_array();
    bool known = false;
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *each = cubby_at(all, i);
        bool named = cubby_text_equals(cubby_get_text(each, "name"), call->name);
        known |= named;
        if (named && field_get(each, "tag")) {
            cubby_array_push_take(tags, CUBBY_OBJECT_OF({"tag", member(each, "tag")},
                                                        {"snapshot_id", member(each, "id")}));
        }
    }
    if (!known) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "no snapshot is named \"%.200s\"", call->name);
    }
    return api_reply_take(
        call, 200, CUBBY_OBJECT_OF({"name", cubby_string(call->name)}, {"tags", CUBBY_MOVE(tags)}),
        error);
}

int api_snapshot_delete(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *snapshot = NULL;
    CUBBY_TRY(api_snapshot_find(call, call->name, &snapshot, error));
    int result = snapshot_delete(call->state->context->engine, snapshot, error);
    if (result < 0) {
        /* A client takes 403 for a bad key. */
        return result == CUBBY_DENIED ? api_fail_as(call, 409, NULL, result) : result;
    }
    return api_reply_take(call, 204, NULL, error);
}
