/* The control routes for boxes. What the engine has no setting for is kept in a box's notes:
 * {format, run_config, env_vars, labels, proxy_config, snapshot_id, as_root, updated_at_ms}. */
#include "box/doors/langsmith/egress.h"
#include "box/doors/langsmith/fields.h"
#include "box/doors/langsmith/routes.h"
#include "box/engine/snapshot.h"
#include "box/service/http.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define NOTES_FORMAT 1
#define DEFAULT_READY_SECONDS 30
#define CHANGE_MS 60000
#define MAX_VCPUS 10000
#define HOST_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._:[]"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

#define CHANGEABLE_FIELDS                                                                          \
    {"name", API_NAME}, {"idle_ttl_seconds", API_LIFETIME},                                        \
        {"delete_after_stop_seconds", API_LIFETIME}, {"vcpus", API_COUNT},                         \
        {"cpu_millicores", API_COUNT}, {"mem_bytes", API_COUNT}, {"fs_capacity_bytes", API_COUNT}, \
        {"run_config", FIELD_OBJECT}, {"proxy_config", FIELD_OBJECT},                              \
        {"startup_command", API_REFUSED}, {                                                        \
        "tag_value_ids", API_REFUSED                                                               \
    }

static const field update_fields[] = {CHANGEABLE_FIELDS, {0}};

static const field create_fields[] = {
    CHANGEABLE_FIELDS,
    {"wait_for_ready", FIELD_BOOL},
    {"timeout", API_SECONDS},
    {"persistent", FIELD_BOOL},
    {"labels", API_TEXTS},
    {"env_vars", API_TEXTS},
    {"architecture", FIELD_STRING},
    {"snapshot_id", FIELD_STRING},
    {"snapshot", FIELD_STRING},
    {"snapshot_name", FIELD_STRING},
    {"mount_config", API_REFUSED},
    {"mounts", API_REFUSED},
    {"volumes", API_REFUSED},
    {"preserve_memory_on_stop", API_REFUSED},
    {"restore_memory", API_REFUSED},
    {"access_delegation", API_REFUSED},
    {"nested_virtualization", API_REFUSED},
    {0},
};

/* The API's numbers, and how many of the engine's units each is. */
static const struct {
    const char *key, *spec_key;
    int64_t scale;
} numbers[] = {
    {"idle_ttl_seconds", "idle_stop_ms", 1000},
    {"delete_after_stop_seconds", "retention_ms", 1000},
    {"mem_bytes", "memory_bytes", 1},
    {"fs_capacity_bytes", "disk_bytes", 1},
};

static engine *engine_of(const api_call *call) {
    return call->state->context->engine;
}

static cubby_value *dataplane_url(const api_call *call, const char *id) {
    const char *host = door_header(call->request, "host");
    if (!host || !*host || host[strspn(host, HOST_LETTERS)]) {
        host = call->state->context->settings->listen;
    }
    bool secure = cubby_text_starts_with(
        cubby_text_of(door_header(call->request, "x-forwarded-proto")), "https");
    return cubby_string_printf("http%s://%s" LANGSMITH_PREFIX "/data/%s", secure ? "s" : "", host,
                               id);
}

static const char *status_of(const cubby_value *description) {
    return cubby_text_equals(cubby_get_text(description, "state"), "stopped") ? "stopped" : "ready";
}

static cubby_value *box_show(const api_call *call, const cubby_value *description) {
    const cubby_value *notes = cubby_get_path(description, "spec.notes");
    const cubby_value *limits = cubby_get(description, "limits");
    const cubby_value *egress = field_get(notes, "proxy_config");
    const char *id = cubby_get_string(description, "id", "");
    int64_t cpu_percent = cubby_get_int(limits, "cpu_percent", 0);
    cubby_value *shown = CUBBY_OBJECT_OF(
        {"id", cubby_string(id)}, {"name", cubby_value_ref(cubby_get(description, "name"))},
        {"status", cubby_string(status_of(description))},
        {"status_message", cubby_value_ref(cubby_get(description, "last_error"))},
        {"dataplane_url", dataplane_url(call, id)},
        {"snapshot_id", cubby_value_ref(cubby_get(notes, "snapshot_id"))},
        {"created_at", door_time(cubby_get_int(description, "created_at_ms", 0))},
        {"updated_at", door_time(cubby_get_int(notes, "updated_at_ms", 0))},
        {"stopped_at", door_time(cubby_get_int(description, "stopped_at_ms", 0))},
        {"vcpus", cubby_int((cpu_percent + 99) / 100)},
        {"cpu_millicores", cubby_int(cpu_percent * 10)},
        {"architecture", cubby_string(ARCHITECTURE)}, {"persistent", cubby_bool(true)},
        {"labels", cubby_value_ref(cubby_get(notes, "labels"))},
        {"run_config", cubby_value_ref(cubby_get(notes, "run_config"))},
        {"proxy_config", egress ? egress_show(egress) : NULL});
    for (size_t i = 0; i < CUBBY_COUNT(numbers); i++) {
        int64_t applied = cubby_get_int(limits, numbers[i].spec_key, 0);
        cubby_object_set_take(shown, numbers[i].key, cubby_int(applied / numbers[i].scale));
    }
    return shown;
}

static int reply_with_box(api_call *call, int status, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    return api_reply_take(call, status, box_show(call, description), error);
}

static int notes_check(const cubby_value *description, cubby_error *error) {
    if (cubby_as_int(cubby_get_path(description, "spec.notes.format"), 0) > NOTES_FORMAT) {
        return cubby_fail(error, CUBBY_EXISTS, "a newer Cubby made this box; upgrade to use it");
    }
    return 0;
}

static int open_by_id(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = NULL;
    int result = box_open_id(engine_of(call), call->name, &call->box, error);
    if (result == 0) {
        description = box_describe(call->box);
    } else if (result != CUBBY_NOT_FOUND) {
        return result;
    }
    if (!cubby_text_equals(cubby_get_text(description, "door"), LANGSMITH_DOOR)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no sandbox \"%.200s\"", call->name);
    }
    return 0;
}

int api_box_find(api_call *call, cubby_error *error) {
    box_key key = {LANGSMITH_DOOR, "", call->name};
    int result = box_open(engine_of(call), &key, BOX_FIND, NULL, &call->box, error);
    return result == CUBBY_NOT_FOUND || result == CUBBY_INVALID ? open_by_id(call, error) : result;
}

static cubby_value *network_of(const api_call *call, const cubby_value *notes) {
    return egress_policy(field_get(notes, "proxy_config"), call->state->context->settings->network);
}

/* What every box of this door has. Clients such as deepagents make folders directly under /. */
static cubby_value *common_spec(void) {
    cubby_value *names =
        CUBBY_OBJECT_OF({"memory_bytes", cubby_string("the sandbox's mem_bytes")},
                        {"disk_bytes", cubby_string("the sandbox's fs_capacity_bytes")},
                        {"cpu_percent", cubby_string("the sandbox's vcpus")});
    return CUBBY_OBJECT_OF({"writable_root", cubby_bool(true)}, {"limit_names", names});
}

/* The operator's policy and secrets, or Cubby, may have changed since the box was last used. */
static int spec_refresh(api_call *call, cubby_error *error) {
    CUBBY_LOCK(&call->state->settings_lock);
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    CUBBY_TRY(notes_check(description, error));
    CUBBY_AUTO_VALUE cubby_value *changes = common_spec();
    cubby_object_set_take(changes, "network",
                          network_of(call, cubby_get_path(description, "spec.notes")));
    for (size_t i = 0; i < cubby_count(changes); i++) {
        const cubby_value *stored =
            cubby_get_text_key(cubby_get(description, "spec"), cubby_key_at(changes, i));
        if (!cubby_value_equals(cubby_at(changes, i), stored)) {
            return box_update(call->box, changes, error);
        }
    }
    return 0;
}

static int warm(api_call *call, cubby_error *error) {
    CUBBY_TRY(spec_refresh(call, error));
    return box_start(call->box, call->wait, error);
}

int api_box_wake(api_call *call, cubby_error *error) {
    CUBBY_TRY(open_by_id(call, error));
    return warm(call, error);
}

static void numbers_apply(const cubby_value *body, cubby_value *spec) {
    for (size_t i = 0; i < CUBBY_COUNT(numbers); i++) {
        if (field_get(body, numbers[i].key)) {
            int64_t asked = cubby_get_int(body, numbers[i].key, 0);
            cubby_object_set_take(spec, numbers[i].spec_key, cubby_int(asked * numbers[i].scale));
        }
    }
    int64_t percent = (cubby_get_int(body, "cpu_millicores", 0) + 9) / 10;
    percent = percent ? percent : MIN(cubby_get_int(body, "vcpus", 0), MAX_VCPUS) * 100;
    if (percent) {
        cubby_object_set_take(spec, "cpu_percent", cubby_int(percent));
    }
}

/* Sets in `spec` what the call's body asks of a box whose notes are `earlier`. */
static int settings_apply(const api_call *call, const cubby_value *earlier, cubby_value *spec,
                          cubby_error *error) {
    const cubby_value *asked = field_get(call->body, "run_config");
    CUBBY_TRY(run_config_check(asked, cubby_get_bool(earlier, "as_root", false), error));
    CUBBY_AUTO_VALUE cubby_value *notes = earlier ? cubby_value_copy(earlier) : cubby_object();
    cubby_value *run_config = run_config_merge(cubby_get(earlier, "run_config"), asked);
    cubby_object_set_take(notes, "run_config", run_config);
    if (field_get(call->body, "proxy_config")) {
        cubby_value *kept = NULL;
        CUBBY_TRY(egress_accept(cubby_get(call->body, "proxy_config"),
                                cubby_get(earlier, "proxy_config"), &kept, error));
        cubby_object_set_take(notes, "proxy_config", kept);
    }
    cubby_object_set_take(notes, "format", cubby_int(NOTES_FORMAT));
    cubby_object_set_take(notes, "updated_at_ms", cubby_int(cubby_epoch_ms()));

    cubby_value *variables = cubby_value_copy(cubby_get_path(notes, "run_config.env_vars"));
    cubby_object_merge(variables, field_get(notes, "env_vars"));
    cubby_object_set_take(spec, "env", variables);
    cubby_object_set_take(spec, "network", network_of(call, notes));
    cubby_object_set_take(spec, "notes", CUBBY_MOVE(notes));
    numbers_apply(call->body, spec);
    return 0;
}

static int create_check(const cubby_value *body, cubby_error *error) {
    CUBBY_TRY(fields_check(body, create_fields, API_CLOSED, error));
    const char *architecture = cubby_get_string(body, "architecture", "");
    if (*architecture && strcmp(architecture, ARCHITECTURE) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "architecture can only be " ARCHITECTURE " here");
    }
    return 0;
}

static int snapshot_choose(const api_call *call, cubby_value **snapshot, cubby_error *error) {
    static const char *const keys[] = {"snapshot_id", "snapshot", "snapshot_name"};
    const char *reference = NULL;
    for (size_t i = 0; i < CUBBY_COUNT(keys); i++) {
        const char *given = cubby_get_string(call->body, keys[i], "");
        if (*given && reference && strcmp(given, reference) != 0) {
            return cubby_fail(error, CUBBY_INVALID,
                              "set only one of snapshot_id, snapshot and snapshot_name");
        }
        reference = *given ? given : reference;
    }
    return api_snapshot_find(call, reference ? reference : SNAPSHOT_BASE_ID, snapshot, error);
}

/* What a new box has from its snapshot, and what no later request can change. */
static cubby_value *first_notes(const cubby_value *body, const cubby_value *snapshot) {
    const cubby_value *inherited = cubby_get(snapshot, "notes");
    cubby_value *labels = cubby_object();
    cubby_object_merge(labels, field_get(inherited, "labels"));
    cubby_object_merge(labels, field_get(body, "labels"));
    return CUBBY_OBJECT_OF({"labels", labels},
                           {"env_vars", cubby_value_ref(cubby_get(body, "env_vars"))},
                           {"run_config", cubby_value_ref(cubby_get(inherited, "run_config"))},
                           {"snapshot_id", cubby_value_ref(cubby_get(snapshot, "id"))},
                           {"as_root", cubby_bool(field_get(snapshot, "image") != NULL)});
}

int api_box_create(api_call *call, cubby_error *error) {
    const cubby_value *body = call->body;
    CUBBY_TRY(create_check(body, error));
    CUBBY_AUTO_VALUE cubby_value *snapshot = NULL;
    CUBBY_TRY(snapshot_choose(call, &snapshot, error));
    CUBBY_AUTO_VALUE cubby_value *notes = first_notes(body, snapshot);
    CUBBY_AUTO_VALUE cubby_value *spec = common_spec();
    CUBBY_TRY(settings_apply(call, notes, spec, error));

    char name[] = "sandbox-123456789012";
    cubby_random_hex(name + strlen("sandbox-"), sizeof name - strlen("sandbox-"));
    box_key key = {LANGSMITH_DOOR, "", cubby_get_string(body, "name", name)};
    /* No box is seen half made, so it is ready even for a client that would not wait. */
    int64_t timeout_ms = field_ms(body, "timeout", DEFAULT_READY_SECONDS);
    cubby_wait wait = timeout_ms ? cubby_wait_within(call->wait, timeout_ms) : call->wait;
    CUBBY_TRY(snapshot_restore(engine_of(call), snapshot, &key, spec, wait, &call->box, error));
    int result = box_start(call->box, wait, error);
    if (result < 0) {
        box_delete(call->box, cubby_wait_for(CHANGE_MS), NULL);
        return result;
    }
    return reply_with_box(call, 201, error);
}

static int changes_of(const api_call *call, cubby_value *changes, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    CUBBY_TRY(notes_check(description, error));
    return settings_apply(call, cubby_get_path(description, "spec.notes"), changes, error);
}

static int settings_update(api_call *call, cubby_error *error) {
    CUBBY_LOCK(&call->state->settings_lock);
    CUBBY_AUTO_VALUE cubby_value *changes = cubby_object();
    CUBBY_TRY(changes_of(call, changes, error));
    return box_update(call->box, changes, error);
}

/* The rest is checked first, so that a refusal changes nothing. */
static int rename_and_update(api_call *call, const char *old_name, const char *name,
                             cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *trial = cubby_object();
    CUBBY_TRY(changes_of(call, trial, error));
    CUBBY_TRY(box_rename(call->box, name, error));
    int result = settings_update(call, error);
    if (result < 0) {
        box_rename(call->box, old_name, NULL);
    }
    return result;
}

int api_box_update(api_call *call, cubby_error *error) {
    CUBBY_TRY(fields_check(call->body, update_fields, API_CLOSED, error));
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    const char *old_name = cubby_get_string(description, "name", "");
    const char *name = cubby_get_string(call->body, "name", old_name);
    CUBBY_TRY(strcmp(name, old_name) == 0 ? settings_update(call, error)
                                          : rename_and_update(call, old_name, name, error));
    return reply_with_box(call, 200, error);
}

/* A filter is KEY or KEY=VALUE. */
static bool has_label(const cubby_value *description, cubby_text filter) {
    size_t size = strcspn(filter.data, "=");
    const cubby_value *label = cubby_get_text_key(cubby_get_path(description, "spec.notes.labels"),
                                                  (cubby_text){filter.data, size});
    return label &&
           (size == filter.size || cubby_text_equals(cubby_as_text(label), filter.data + size + 1));
}

static bool is_wanted(const api_call *call, const cubby_value *labels,
                      const cubby_value *description) {
    const char *part = door_query(call->request, "name_contains");
    const char *status = door_query(call->request, "status");
    bool wanted = (!part || strstr(cubby_get_string(description, "name", ""), part)) &&
                  (!status || strcmp(status, status_of(description)) == 0);
    for (size_t i = 0; wanted && i < cubby_count(labels); i++) {
        wanted = has_label(description, cubby_as_text(cubby_at(labels, i)));
    }
    return wanted;
}

/* `label` may be given many times, and the service keeps only a parameter's last value. */
static cubby_value *label_filters(const api_call *call) {
    cubby_value *filters = cubby_array();
    const char *query = cubby_get_string(door_head(call->request), "query", "");
    for (size_t size; *query; query += size + (query[size] == '&')) {
        size = strcspn(query, "&");
        size_t skipped = strlen("label=");
        if (strncmp(query, "label=", skipped) == 0) {
            cubby_array_push_take(filters,
                                  http_decode((cubby_text){query + skipped, size - skipped}, true));
        }
    }
    return filters;
}

int api_box_list(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(engine_list(engine_of(call), LANGSMITH_DOOR, NULL, &all, error));
    CUBBY_AUTO_VALUE cubby_value *labels = label_filters(call);
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_array();
    for (size_t i = 0; i < cubby_count(all); i++) {
        if (is_wanted(call, labels, cubby_at(all, i))) {
            cubby_array_push_take(shown, box_show(call, cubby_at(all, i)));
        }
    }
    /* list_sandboxes() asks for no second page. */
    return api_reply_page(call, "sandboxes", shown, INT32_MAX, error);
}

int api_box_get(api_call *call, cubby_error *error) {
    return reply_with_box(call, 200, error);
}

int api_box_status(api_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    return api_reply_take(
        call, 200,
        CUBBY_OBJECT_OF({"status", cubby_string(status_of(description))},
                        {"status_message", cubby_value_ref(cubby_get(description, "last_error"))}),
        error);
}

int api_box_start(api_call *call, cubby_error *error) {
    CUBBY_TRY(warm(call, error));
    return reply_with_box(call, 200, error);
}

int api_box_stop(api_call *call, cubby_error *error) {
    CUBBY_TRY(box_stop(call->box, cubby_wait_for(CHANGE_MS), error));
    return reply_with_box(call, 200, error);
}

int api_box_delete(api_call *call, cubby_error *error) {
    CUBBY_TRY(box_delete(call->box, cubby_wait_within(call->wait, CHANGE_MS), error));
    return api_reply_take(call, 204, NULL, error);
}
