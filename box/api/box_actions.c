/* Actions that list, find, make and end boxes, and that call their tools. */
#include "box/api/actions.h"
#include "box/toolset/toolset.h"
#include "box/toolset/workbench/variables.h"

#include <cubby/encoding.h>
#include <string.h>

#define MIN_ID_PREFIX 4
#define LANGBOT_DOOR "langbot"
#define LANGBOT_CHAT_PREFIX "runner-"

/* A name as it was typed, and as LangBot's door would store it if it is a chat's reuse key. */
typedef struct spelling {
    const char *name;
    char hashed[sizeof LANGBOT_CHAT_PREFIX + CUBBY_SHA256_HEX_SIZE];
} spelling;

static spelling spelling_of(const char *name) {
    spelling made = {name, LANGBOT_CHAT_PREFIX};
    cubby_sha256_hex(made.hashed + strlen(LANGBOT_CHAT_PREFIX), cubby_text_of(name));
    return made;
}

static bool is_langbots(const cubby_value *box) {
    return cubby_text_equals(cubby_get_text(box, "door"), LANGBOT_DOOR);
}

/* The name that a box of this one's door has for a reuse key. */
static const char *name_for(const cubby_value *box, const spelling *key) {
    return is_langbots(box) ? key->hashed : key->name;
}

/* The spec may hold secrets. A LangBot chat's name is lifted out: see box/doors/langbot/chats.h. */
static cubby_value *without_spec(const cubby_value *description) {
    cubby_value *shown = cubby_value_copy(description);
    const cubby_value *chat = cubby_get_path(description, "spec.notes.chat");
    if (chat && is_langbots(description)) {
        cubby_object_set_take(shown, "chat", cubby_value_ref(chat));
    }
    cubby_object_remove(shown, "spec");
    return shown;
}

static int check_door(const api_request *request, const char *door, cubby_error *error) {
    const char *only = request->caller->terms.only_door;
    if (only && door && strcmp(only, door) != 0) {
        return cubby_fail(error, CUBBY_DENIED, "this token opens only the boxes of the door %s",
                          only);
    }
    return 0;
}

int action_status(const api_request *request, cubby_value **reply, cubby_error *error) {
    const api_service *service = request->caller->service;
    cubby_error reason;
    bool check = cubby_get_bool(request->data, "check", true);
    int checked = check ? engine_check(service->engine, request->wait, &reason) : 0;
    if (checked == CUBBY_CANCELLED || checked == CUBBY_TIMED_OUT) {
        return cubby_fail(error, checked, "%s", reason.message);
    }
    *reply = engine_status(service->engine);
    CUBBY_AUTO_VALUE cubby_value *own = CUBBY_OBJECT_OF(
        {"available", cubby_bool(checked == 0)},
        {"reason", checked < 0 ? cubby_string(reason.message) : NULL},
        {"version", cubby_string(CUBBY_VERSION)}, {"instance", cubby_string(service->instance)});
    cubby_object_merge(*reply, own);
    return 0;
}

static void add_boxes(cubby_value *boxes, const cubby_value *more, const char *instance) {
    for (size_t i = 0; i < cubby_count(more); i++) {
        cubby_value *shown = without_spec(cubby_at(more, i));
        if (instance) {
            cubby_object_set_take(shown, "instance", cubby_string(instance));
        }
        cubby_array_push_take(boxes, shown);
    }
}

/* Adds the boxes of every replica, each with its replica's `instance` if `with_instance`. If one
 * is down this fails, having added the others'. */
static int list_boxes(const api_request *request, const char *door, const char *tenant,
                      bool with_instance, cubby_value *boxes, cubby_error *error) {
    const api_caller *caller = request->caller;
    CUBBY_AUTO_VALUE cubby_value *own = NULL;
    CUBBY_TRY(engine_list(caller->service->engine, door, tenant, &own, error));
    add_boxes(boxes, own, with_instance ? caller->service->instance : NULL);
    const api_replicas *others = &caller->terms.others;
    if (!others->user) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"door", cubby_string(door)}, {"tenant", cubby_string(tenant)});
    CUBBY_AUTO_VALUE cubby_value *replies = cubby_array();
    int result = others->gather(others->user, "list", data, request->wait, replies, error);
    for (size_t i = 0; i < cubby_count(replies); i++) {
        const cubby_value *reply = cubby_at(replies, i);
        add_boxes(boxes, cubby_get(reply, "boxes"),
                  with_instance ? cubby_get_string(reply, "instance", "") : NULL);
    }
    return result;
}

int action_list(const api_request *request, cubby_value **reply, cubby_error *error) {
    const api_caller *caller = request->caller;
    const char *door = cubby_get_string(request->data, "door", caller->terms.only_door);
    CUBBY_TRY(check_door(request, door, error));
    CUBBY_AUTO_VALUE cubby_value *boxes = cubby_array();
    CUBBY_TRY(list_boxes(request, door, cubby_get_string(request->data, "tenant", NULL), false,
                         boxes, error));
    spelling key = spelling_of(cubby_get_string(request->data, "key", ""));
    for (size_t i = cubby_count(boxes); *key.name && i-- > 0;) {
        const cubby_value *box = cubby_at(boxes, i);
        if (!cubby_text_equals(cubby_get_text(box, "name"), name_for(box, &key))) {
            cubby_array_remove(boxes, i, 1);
        }
    }
    *reply = CUBBY_OBJECT_OF({"boxes", CUBBY_MOVE(boxes)},
                             {"instance", cubby_string(caller->service->instance)});
    return 0;
}

static bool changes_spec(const cubby_value *spec, const cubby_value *changes) {
    for (size_t i = 0; i < cubby_count(changes); i++) {
        if (!cubby_value_equals(cubby_get_text_key(spec, cubby_key_at(changes, i)),
                                cubby_at(changes, i))) {
            return true;
        }
    }
    return false;
}

int action_open(const api_request *request, cubby_value **reply, cubby_error *error) {
    box_key key = {.tenant = cubby_get_string(request->data, "tenant", "")};
    CUBBY_TRY(api_need_string(request, "door", &key.door, error));
    CUBBY_TRY(api_need_string(request, "name", &key.name, error));
    CUBBY_TRY(check_door(request, key.door, error));
    const cubby_value *folders = cubby_get(request->data, "folders");
    if (cubby_count(folders) > 0 && !request->caller->terms.is_local) {
        return cubby_fail(error, CUBBY_DENIED,
                          "a client on the network cannot give a box folders of this machine");
    }
    CUBBY_AUTO_VALUE cubby_value *spec =
        api_bound_spec(request->caller, cubby_get(request->data, "spec"));
    const cubby_value *variables = cubby_get(request->data, "variables");
    CUBBY_AUTO_VALUE cubby_value *first = variables_first_spec(spec, variables);
    AUTO_BOX box *box = NULL;
    CUBBY_TRY(
        box_open(request->caller->service->engine, &key, BOX_FIND_OR_CREATE, first, &box, error));
    if (cubby_value_type(folders) != CUBBY_NULL) {
        CUBBY_TRY(box_set_folders(box, folders, request->wait, error));
    }
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    if (changes_spec(cubby_get(description, "spec"), spec)) {
        CUBBY_TRY(box_update(box, spec, error));
        cubby_value_free(description);
        description = box_describe(box);
    }
    CUBBY_TRY(variables ? variables_open(box, variables, error) : 0);
    *reply = without_spec(description);
    return 0;
}

static bool is_named(const cubby_value *box, const spelling *wanted) {
    cubby_text name = cubby_get_text(box, "name");
    const char *plain_key = cubby_as_string(cubby_get_path(box, "chat.plain_key"), NULL);
    return cubby_text_equals(name, wanted->name) ||
           cubby_text_equals(name, name_for(box, wanted)) ||
           (plain_key && strcmp(plain_key, wanted->name) == 0);
}

/* How surely `whole` means this box, or 0. `after_door` is what follows its first slash. */
static int rank_of(const cubby_value *box, const spelling *whole, const spelling *after_door) {
    cubby_text id = cubby_get_text(box, "id");
    cubby_text door = cubby_get_text(box, "door");
    if (cubby_text_equals(id, whole->name)) {
        return 4;
    }
    if (strcspn(whole->name, "/") == door.size && strncmp(whole->name, door.data, door.size) == 0 &&
        is_named(box, after_door)) {
        return 3;
    }
    if (is_named(box, whole)) {
        return 2;
    }
    return strlen(whole->name) >= MIN_ID_PREFIX && cubby_text_starts_with(id, whole->name);
}

static int fail_ambiguous(const char *name, const cubby_value *boxes, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer ids = cubby_buffer_init(sizeof error->message);
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        const cubby_value *box = cubby_at(boxes, i);
        const char *chat = cubby_as_string(cubby_get_path(box, "chat.name"), "");
        cubby_buffer_printf(&ids, "%s%s (%s%s%.*s)", i ? ", " : "", cubby_get_text(box, "id").data,
                            cubby_get_text(box, "door").data, *chat ? ", bot " : "",
                            (int)strcspn(chat, ":"), chat);
    }
    return cubby_fail(error, CUBBY_INVALID, "\"%s\" names %zu boxes; use DOOR/NAME or an id: %s",
                      name, cubby_count(boxes), cubby_buffer_text(&ids).data);
}

int action_find(const api_request *request, cubby_value **reply, cubby_error *error) {
    const api_caller *caller = request->caller;
    const char *name = NULL;
    CUBBY_TRY(api_need_string(request, "name", &name, error));
    CUBBY_AUTO_VALUE cubby_value *all = cubby_array();
    int listed = list_boxes(request, caller->terms.only_door, NULL, true, all, error);
    CUBBY_TRY(listed == CUBBY_UNAVAILABLE ? 0 : listed);
    const char *slash = strchr(name, '/');
    spelling whole = spelling_of(name);
    spelling after_door = spelling_of(slash ? slash + 1 : "");
    CUBBY_AUTO_VALUE cubby_value *best = cubby_array();
    int best_rank = 1;
    for (size_t i = 0; i < cubby_count(all); i++) {
        int rank = rank_of(cubby_at(all, i), &whole, &after_door);
        if (rank > best_rank) {
            cubby_array_remove(best, 0, cubby_count(best));
            best_rank = rank;
        }
        if (rank == best_rank) {
            cubby_array_push_take(best, cubby_value_ref(cubby_at(all, i)));
        }
    }
    if (cubby_count(best) == 0) {
        CUBBY_TRY(listed);
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no box has the id, name or reuse key \"%s\": see `cubby box ls`", name);
    }
    if (cubby_count(best) > 1 && !cubby_get_bool(request->data, "all", false)) {
        return fail_ambiguous(name, best, error);
    }
    *reply = cubby_value_copy(cubby_at(best, 0));
    cubby_array_remove(best, 0, 1);
    if (cubby_count(best) > 0) {
        cubby_object_set_take(*reply, "others", CUBBY_MOVE(best));
    }
    return 0;
}

int action_start(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    return box_start(request->box, request->wait, error);
}

int action_stop(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    return box_stop(request->box, request->wait, error);
}

int action_cpu(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = CUBBY_OBJECT_OF({"cpu_ms", cubby_int(box_cpu_ms(request->box))});
    return 0;
}

/* What LangBot's door notes of the chat that has this reuse key; NULL unless it is BOT:KEY. */
static cubby_value *chat_of(const cubby_value *data) {
    const char *key = cubby_get_string(data, "key", "");
    size_t size = strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (size == 0 || key[size] != ':') {
        return NULL;
    }
    return CUBBY_OBJECT_OF(
        {"name", cubby_string(key)},
        {"plain_key", cubby_string(cubby_get_string(data, "plain_key", key + size + 1))});
}

int action_rename(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    CUBBY_AUTO_VALUE cubby_value *found = box_describe(request->box);
    spelling key = spelling_of(cubby_get_string(request->data, "key", ""));
    const char *name = name_for(found, &key);
    CUBBY_TRY(*key.name ? 0 : api_need_string(request, "name", &name, error));
    if (!cubby_text_equals(cubby_get_text(found, "name"), name)) {
        /* What the last owner left running must not see the next one's files. */
        CUBBY_TRY(box_stop(request->box, request->wait, error));
        CUBBY_TRY(box_rename(request->box, name, error));
    }
    if (!is_langbots(found)) {
        return 0;
    }
    const cubby_value *settings = cubby_get_path(found, "spec.notes.settings");
    CUBBY_AUTO_VALUE cubby_value *changes =
        CUBBY_OBJECT_OF({"notes", CUBBY_OBJECT_OF({"settings", cubby_value_ref(settings)},
                                                  {"chat", chat_of(request->data)})});
    return box_update(request->box, changes, error);
}

int action_delete(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    return box_delete(request->box, request->wait, error);
}

int action_erase(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    const cubby_value *data = request->data;
    const char *door = NULL;
    CUBBY_TRY(api_need_string(request, "door", &door, error));
    CUBBY_TRY(check_door(request, door, error));
    CUBBY_TRY(engine_erase(request->caller->service->engine, door,
                           cubby_get_string(data, "tenant", ""), cubby_get(data, "names"),
                           request->wait, error));
    const api_replicas *others = &request->caller->terms.others;
    CUBBY_AUTO_VALUE cubby_value *replies = cubby_array();
    return others->user ? others->gather(others->user, "erase", data, request->wait, replies, error)
                        : 0;
}

int action_tools(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)request;
    (void)error;
    *reply = CUBBY_OBJECT_OF({"tools", toolset_describe()});
    return 0;
}

int action_call(const api_request *request, cubby_value **reply, cubby_error *error) {
    const char *name = NULL;
    CUBBY_TRY(api_need_string(request, "tool", &name, error));
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(toolset_call(request->box, name, cubby_get(request->data, "arguments"), request->wait,
                           &result, error));
    *reply = CUBBY_OBJECT_OF({"result", CUBBY_MOVE(result)});
    return 0;
}
