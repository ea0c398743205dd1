/* Where each action goes, and how the replicas' replies add up. */
#include "box/doors/langbot/routing.h"

#include "box/doors/langbot/inheritance.h"

#include <string.h>

static void add_number(cubby_value *total, const cubby_value *part, const char *key) {
    cubby_object_set_take(total, key,
                          cubby_int(cubby_get_int(total, key, 0) + cubby_get_int(part, key, 0)));
}

/* A copy of `total`, with the named numbers of `part` added. */
static cubby_value *sum_of(const cubby_value *total, const cubby_value *part,
                           const char *const *keys) {
    cubby_value *sum = cubby_value_copy(total);
    for (; *keys; keys++) {
        add_number(sum, part, *keys);
    }
    return sum;
}

static void add_activity(cubby_value *total, const cubby_value *part) {
    add_number(total, part, "active_sessions");
    add_number(total, part, "managed_processes");
}

static void add_status(cubby_value *total, const cubby_value *part) {
    add_activity(total, part);
    cubby_object_set_take(total, "capacity",
                          sum_of(cubby_get(total, "capacity"), cubby_get(part, "capacity"),
                                 (const char *[]){"limit", "used", "remaining", NULL}));
    cubby_object_set_take(total, "limits",
                          sum_of(cubby_get(total, "limits"), cubby_get(part, "limits"),
                                 (const char *[]){"max_sessions", NULL}));
}

static void add_leases(cubby_value *total, const cubby_value *part) {
    const char *key = "sessions";
    cubby_value *items = cubby_value_copy(cubby_get(total, key));
    const cubby_value *more = cubby_get(part, key);
    for (size_t i = 0; i < cubby_count(more); i++) {
        cubby_array_push_take(items, cubby_value_ref(cubby_at(more, i)));
    }
    cubby_object_set_take(total, key, items);
}

static void add_storage(cubby_value *total, const cubby_value *part) {
    add_activity(total, part);
    add_number(total, part, "size_bytes");
    cubby_value *folder = sum_of(cubby_at(cubby_get(total, "directories"), 0),
                                 cubby_at(cubby_get(part, "directories"), 0),
                                 (const char *[]){"size_bytes", "file_count", "error_count", NULL});
    cubby_object_set_take(folder, "path", cubby_string(WIRE_WORKSPACE " (all replicas)"));
    cubby_object_set_take(folder, "exists", cubby_bool(true));
    cubby_object_set_take(total, "directories", CUBBY_ARRAY_OF(folder));
}

typedef enum reach {
    TO_OWNER,
    TO_OWNER_OR_NEW,
    TO_ALL,
} reach;

/* Any other action is this replica's to answer. */
static const struct route {
    const char *action;
    reach reach;
    void (*add)(cubby_value *total, const cubby_value *part);
} routes[] = {
    {"box_exec", TO_OWNER_OR_NEW},
    {"box_create_session", TO_OWNER_OR_NEW},
    {"box_get_session", TO_OWNER},
    {"box_delete_session", TO_OWNER},
    {"box_start_managed_process", TO_OWNER},
    {"box_get_managed_process", TO_OWNER},
    {"box_stop_managed_process", TO_OWNER},
    {"box_init", TO_ALL},
    {"box_shutdown", TO_ALL},
    {"box_status", TO_ALL, add_status},
    {"box_get_storage_analysis", TO_ALL, add_storage},
    {"box_get_sessions", TO_ALL, add_leases},
};

/* A replica that is down has no leases, so what the rest say is the whole truth. */
static cubby_value *ask_others(const routing *self, const char *action, rpc_request *request) {
    cubby_value *replies = cubby_array();
    cubby_error ignored;
    mirror_gather(self->others, action, rpc_request_data(request), rpc_request_context(request),
                  (cubby_wait){CUBBY_NEVER, rpc_request_cancel(request)}, replies, &ignored);
    return replies;
}

static int serve_by_all(const routing *self, const struct route *route, rpc_request *request,
                        cubby_value **reply, cubby_error *error) {
    CUBBY_TRY(actions_serve(self->door, request, reply, error));
    if (!self->others) {
        return 0;
    }
    if (strcmp(route->action, "box_init") == 0) {
        /* For replicas that start later. The settings can hold keys, so only the limits stay. */
        CUBBY_AUTO_VALUE cubby_value *limits = CUBBY_OBJECT_OF(
            {"limits", cubby_value_ref(cubby_get(rpc_request_data(request), "limits"))});
        mirror_set_greeting(self->others, ACTION_SET_LIMITS, limits);
    }
    CUBBY_AUTO_VALUE cubby_value *replies = ask_others(self, route->action, request);
    for (size_t i = 0; route->add && i < cubby_count(replies); i++) {
        route->add(*reply, cubby_at(replies, i));
    }
    return 0;
}

/* Gives 1 if another replica has served it, or it came here by mistake. */
static int pass_to_owner(const routing *self, const struct route *route, rpc_request *request,
                         cubby_value **reply, cubby_error *error) {
    tenant caller;
    char id[WIRE_ID_SIZE];
    if (actions_identify(self->door, request, &caller, error) < 0 ||
        wire_session_id(rpc_request_data(request), id, error) < 0) {
        return 0; /* The action itself says what is wrong. */
    }
    cluster_target target = {{WIRE_DOOR, caller.name, id},
                             .may_create = route->reach == TO_OWNER_OR_NEW};
    if (!self->others) {
        return mirror_decline(self->door->context->cluster, &target.key, request, reply);
    }
    if (leases_fence(self->door->leases, &caller, false, error) < 0) {
        /* A new generation ends the old one's leases everywhere, by any action that names it. */
        CUBBY_TRY(leases_fence(self->door->leases, &caller, true, error));
        cubby_value_free(ask_others(self, "box_get_sessions", request));
    }
    return mirror_forward_hopefully(self->others, &target, request, reply, error);
}

int routing_serve(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    const routing *self = user;
    /* A request from another replica has been through this there. */
    bool is_first = self->others || !self->door->context->cluster;
    if (is_first && strcmp(rpc_request_action(request), "box_exec") == 0) {
        int settled = inheritance_settle(self, request, reply, error);
        if (settled != 0) {
            return settled < 0 ? wire_name_error(error) : 0;
        }
    }
    for (size_t i = 0; self->door->context->cluster && i < CUBBY_COUNT(routes); i++) {
        if (strcmp(routes[i].action, rpc_request_action(request)) != 0) {
            continue;
        }
        if (routes[i].reach == TO_ALL) {
            return serve_by_all(self, &routes[i], request, reply, error);
        }
        int passed = pass_to_owner(self, &routes[i], request, reply, error);
        if (passed != 0) {
            return passed < 0 ? wire_name_error(error) : 0;
        }
    }
    return actions_serve(self->door, request, reply, error);
}
