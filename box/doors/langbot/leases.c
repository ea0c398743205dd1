/* The table of leases. Opening and ending one block, so they happen outside the table's lock,
 * while the lease's state keeps others who want the same id waiting. */
#include "box/doors/langbot/leases.h"

#include "box/doors/langbot/chats.h"
#include "box/doors/langbot/lease_box.h"
#include "box/service/door.h"

#include <cubby/encoding.h>
#include <string.h>

enum {
    MAX_TENANTS = 100000,
    MAX_CHAT_SESSIONS = 4096,
    CROWDED_TTL_SECONDS = 30, /* LangBot must still find a lease that it has just made. */
    STOP_TIMEOUT_MS = 20000,
    PLACE_TIMEOUT_MS = 50000,
};

TAILQ_HEAD(lease_list, lease);

struct leases {
    engine *engine;
    const workspace_context *workspaces;
    const cubby_value *network;

    pthread_mutex_t mutex;
    pthread_cond_t settled;
    struct lease_list list;
    int64_t count, max_sessions;
    int64_t places; /* Of `max_sessions`, those that are taken. */
    uint64_t serials;
    cubby_value *generations; /* By tenant. */
};

leases *leases_new(engine *boxes, const workspace_context *workspaces, const cubby_value *network) {
    leases *table = malloc(sizeof *table);
    if (table) {
        *table = (leases){.engine = boxes,
                          .workspaces = workspaces,
                          .network = network,
                          .max_sessions = LEASES_DEFAULT_LIMIT,
                          .generations = cubby_object()};
        pthread_mutex_init(&table->mutex, NULL);
        pthread_cond_init(&table->settled, NULL);
        TAILQ_INIT(&table->list);
    }
    return table;
}

static void lease_free(lease *one) {
    workspace_close(one->workspace);
    box_clear(&one->box);
    cubby_value_free(one->settings);
    cubby_value_free(one->first_mounts);
    free(one);
}

static void free_list(struct lease_list *list) {
    for (lease *one; (one = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, one, link);
        lease_free(one);
    }
}

void leases_free(leases *table) {
    if (table) {
        free_list(&table->list);
        cubby_value_free(table->generations);
        pthread_cond_destroy(&table->settled);
        pthread_mutex_destroy(&table->mutex);
        free(table);
    }
}

void leases_set_limit(leases *table, int64_t max_sessions) {
    CUBBY_LOCK(&table->mutex);
    table->max_sessions = max_sessions;
    pthread_cond_broadcast(&table->settled);
}

/* A chat's lease costs nothing between commands, so it takes a place only during them. */
static bool keeps_place(const lease *one) {
    return !chat_has_session(one->id) || cubby_get_bool(one->settings, "persistent", false);
}

static int refuse_place(const leases *table, cubby_error *error) {
    return cubby_fail(error, CUBBY_BUSY,
                      "Box session capacity reached (%lld); LangBot's box.limits.max_sessions "
                      "sets it",
                      (long long)table->max_sessions);
}

static void unlist(lease *one) {
    one->table->places -= keeps_place(one);
    TAILQ_REMOVE(&one->table->list, one, link);
    one->table->count--;
    one->state = LEASE_CLOSED;
    pthread_cond_broadcast(&one->table->settled);
}

/* The engine stops an idle box by its own clock, so this only shortens the list. */
static void forget_idle(leases *table) {
    CUBBY_CLEANUP(free_list) struct lease_list idle = TAILQ_HEAD_INITIALIZER(idle);
    int64_t now_ms = cubby_epoch_ms();
    CUBBY_LOCK(&table->mutex);
    for (lease *one = TAILQ_FIRST(&table->list), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        bool crowded = table->count > table->max_sessions && chat_has_session(one->id);
        int64_t ttl_s = crowded ? CROWDED_TTL_SECONDS : LEASE_TTL_SECONDS;
        if (one->users == 0 && one->used_at_ms < now_ms - ttl_s * 1000 &&
            !cubby_get_bool(one->settings, "persistent", false)) {
            unlist(one);
            TAILQ_INSERT_TAIL(&idle, one, link);
        }
    }
}

lease *lease_hold(lease *one) {
    CUBBY_LOCK(&one->table->mutex);
    one->users++;
    return one;
}

void lease_clear(lease **held) {
    lease *one = CUBBY_MOVE(*held);
    if (!one) {
        return;
    }
    pthread_mutex_lock(&one->table->mutex);
    one->used_at_ms = cubby_epoch_ms();
    bool last = --one->users == 0 && one->state == LEASE_CLOSED;
    pthread_mutex_unlock(&one->table->mutex);
    if (last) {
        lease_free(one);
    }
}

static int check_generation(const leases *table, const tenant *caller, cubby_error *error) {
    if (cubby_get_int(table->generations, caller->name, 0) != caller->generation) {
        return cubby_fail(error, CUBBY_DENIED, "PermissionError: Stale Box placement generation");
    }
    return 0;
}

static bool is_of_tenant(const lease *one, const tenant *caller) {
    return one->tenant.generation == caller->generation &&
           strcmp(one->tenant.name, caller->name) == 0;
}

static bool is_superseded(const lease *one, const void *user) {
    const tenant *caller = user;
    return one->tenant.generation < caller->generation &&
           strcmp(one->tenant.name, caller->name) == 0;
}

int leases_fence(leases *table, const tenant *caller, bool advance, cubby_error *error) {
    {
        CUBBY_LOCK(&table->mutex);
        int64_t known = cubby_get_int(table->generations, caller->name, 0);
        if (!advance || caller->generation <= known) {
            return check_generation(table, caller, error);
        }
        if (known == 0 && cubby_count(table->generations) >= MAX_TENANTS) {
            return cubby_fail(error, CUBBY_LIMIT, "there are already %d Workspaces", MAX_TENANTS);
        }
        cubby_object_set_take(table->generations, caller->name, cubby_int(caller->generation));
    }
    leases_end(table, is_superseded, caller);
    return 0;
}

/* The lease on that box, of any generation. */
static lease *look_up(const leases *table, const tenant *caller, const char *id) {
    lease *one;
    TAILQ_FOREACH(one, &table->list, link) {
        if (strcmp(one->id, id) == 0 && strcmp(one->tenant.name, caller->name) == 0) {
            break;
        }
    }
    return one;
}

static int furnish(lease *one, cubby_wait wait, cubby_error *error) {
    const leases *table = one->table;
    CUBBY_TRY(workspace_open(table->workspaces, one->tenant.name, one->id, one->settings,
                             &one->workspace, error));
    return lease_box_open(one, table->engine, table->network, wait, error);
}

static int check_settings(const lease *one, const cubby_value *asked, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(asked); i++) {
        const char *name = cubby_key_at(asked, i).data;
        const cubby_value *has = cubby_get(one->settings, name);
        if (!cubby_value_equals(has, cubby_at(asked, i))) {
            CUBBY_AUTO_VALUE cubby_value *shown = cubby_json_string(has);
            return cubby_fail(error, CUBBY_EXISTS,
                              "BoxSessionConflictError: Box session %s already exists with %s=%s",
                              one->id, name, cubby_as_string(has, cubby_as_text(shown).data));
        }
    }
    return 0;
}

/* Holds the open lease of that id, or else lists a copy of `wanted`, to be furnished. */
static int find_or_reserve(const lease *wanted, cubby_wait wait, lease **held, cubby_error *error) {
    leases *table = wanted->table;
    CUBBY_LOCK(&table->mutex);
    lease *one;
    for (;;) {
        CUBBY_TRY(check_generation(table, &wanted->tenant, error));
        one = look_up(table, &wanted->tenant, wanted->id);
        if (!one || (one->state == LEASE_OPEN && is_of_tenant(one, &wanted->tenant))) {
            break;
        }
        CUBBY_TRY(cubby_wait_cond(wait, &table->settled, &table->mutex, "the session", error));
    }
    if (one) {
        CUBBY_TRY(check_settings(one, wanted->settings, error));
        one->users++;
        *held = one;
        return 0;
    }
    if (keeps_place(wanted) && table->places >= table->max_sessions) {
        return refuse_place(table, error);
    }
    if (!keeps_place(wanted) && table->count >= table->max_sessions + MAX_CHAT_SESSIONS) {
        return cubby_fail(error, CUBBY_BUSY, "over %d chats have used their boxes in %d seconds",
                          MAX_CHAT_SESSIONS, CROWDED_TTL_SECONDS);
    }
    if (!(one = malloc(sizeof *one))) {
        return cubby_fail_memory(error);
    }
    *one = *wanted;
    one->settings = cubby_value_ref(wanted->settings);
    one->first_mounts = cubby_value_ref(wanted->first_mounts);
    one->serial = ++table->serials;
    one->created_at_ms = one->used_at_ms = cubby_epoch_ms();
    TAILQ_INSERT_TAIL(&table->list, one, link);
    table->count++;
    table->places += keeps_place(one);
    *held = one;
    return 0;
}

int lease_open(leases *table, const tenant *caller, const cubby_value *spec, cubby_wait wait,
               lease **held, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *settings = wire_session_settings(spec);
    CUBBY_AUTO_VALUE cubby_value *mounts = cubby_value_ref(cubby_get(spec, "extra_mounts"));
    lease wanted = {.table = table,
                    .tenant = *caller,
                    .settings = settings,
                    .first_mounts = mounts,
                    .users = 1};
    CUBBY_TRY(wire_session_id(spec, wanted.id, error));
    forget_idle(table);
    AUTO_LEASE lease *one = NULL;
    CUBBY_TRY(find_or_reserve(&wanted, wait, &one, error));
    while (one->box && lease_box_is_gone(one)) {
        lease_end(one);
        lease_clear(&one);
        CUBBY_TRY(find_or_reserve(&wanted, wait, &one, error));
    }
    if (!one->box) {
        int result = furnish(one, wait, error);
        CUBBY_LOCK(&table->mutex);
        if (result < 0 || check_generation(table, caller, error) < 0) {
            unlist(one);
            return error->code;
        }
        one->state = LEASE_OPEN;
        pthread_cond_broadcast(&table->settled);
    }
    *held = CUBBY_MOVE(one);
    return 0;
}

int lease_find(leases *table, const tenant *caller, const cubby_value *data, lease **held,
               cubby_error *error) {
    char id[WIRE_ID_SIZE];
    CUBBY_TRY(wire_session_id(data, id, error));
    CUBBY_LOCK(&table->mutex);
    lease *one = look_up(table, caller, id);
    if (!one || one->state != LEASE_OPEN || !is_of_tenant(one, caller)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "BoxSessionNotFoundError: session %s not found",
                          id);
    }
    one->users++;
    *held = one;
    return 0;
}

static bool needs_place(const lease *one) {
    return one->commands == 0 && !keeps_place(one);
}

int lease_begin_command(lease *one, cubby_wait wait, cubby_error *error) {
    leases *table = one->table;
    wait = cubby_wait_within(wait, PLACE_TIMEOUT_MS);
    CUBBY_LOCK(&table->mutex);
    while (needs_place(one) && table->places >= table->max_sessions) {
        int result = cubby_wait_cond(wait, &table->settled, &table->mutex, "a place", error);
        CUBBY_TRY(result == CUBBY_TIMED_OUT ? refuse_place(table, error) : result);
    }
    table->places += needs_place(one);
    one->commands++;
    return 0;
}

void lease_end_command(lease *one) {
    CUBBY_LOCK(&one->table->mutex);
    one->commands--;
    one->table->places -= needs_place(one);
    pthread_cond_broadcast(&one->table->settled);
}

int lease_check(lease *one, cubby_error *error) {
    CUBBY_LOCK(&one->table->mutex);
    if (one->state != LEASE_OPEN) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "BoxSessionNotFoundError: session %s has ended",
                          one->id);
    }
    return 0;
}

static bool is_this_one(const lease *one, const void *user) {
    return one == user;
}

void lease_end(lease *one) {
    leases_end(one->table, is_this_one, one);
}

void leases_end(leases *table, bool (*chosen)(const lease *one, const void *user),
                const void *user) {
    for (;;) {
        AUTO_LEASE lease *one = NULL;
        {
            CUBBY_LOCK(&table->mutex);
            TAILQ_FOREACH(one, &table->list, link) {
                if (one->state == LEASE_OPEN && (!chosen || chosen(one, user))) {
                    break;
                }
            }
            if (!one) {
                return;
            }
            one->state = LEASE_CLOSING;
            one->users++;
        }
        cubby_error error;
        if (!lease_box_is_gone(one)) {
            box_stop(one->box, cubby_wait_for(STOP_TIMEOUT_MS), &error);
        }
        CUBBY_LOCK(&table->mutex);
        unlist(one);
    }
}

static cubby_value *describe(const lease *one) {
    const char *status = one->state != LEASE_OPEN ? "closing" : one->commands ? "running" : "idle";
    cubby_value *info = CUBBY_OBJECT_OF(
        {"session_id", cubby_string(one->id)}, {"backend_name", cubby_string(WIRE_BACKEND)},
        {"backend_session_id", cubby_string(box_id(one->box))},
        {"created_at", door_time(one->created_at_ms)}, {"last_used_at", door_time(one->used_at_ms)},
        {"status", cubby_string(status)});
    cubby_object_merge(info, one->settings);
    return info;
}

cubby_value *lease_describe(lease *one) {
    CUBBY_LOCK(&one->table->mutex);
    return describe(one);
}

cubby_value *leases_list(leases *table, const tenant *caller) {
    forget_idle(table);
    cubby_value *listed = cubby_array();
    CUBBY_LOCK(&table->mutex);
    const lease *one;
    TAILQ_FOREACH(one, &table->list, link) {
        if (one->state != LEASE_OPENING && is_of_tenant(one, caller)) {
            cubby_array_push_take(listed, describe(one));
        }
    }
    return listed;
}

cubby_value *leases_capacity(leases *table, const tenant *caller) {
    forget_idle(table);
    CUBBY_LOCK(&table->mutex);
    int64_t used = 0;
    const lease *one;
    TAILQ_FOREACH(one, &table->list, link) {
        used += !caller || is_of_tenant(one, caller);
    }
    int64_t remaining = table->max_sessions - table->places;
    return CUBBY_OBJECT_OF({"limit", cubby_int(table->max_sessions)}, {"used", cubby_int(used)},
                           {"remaining", cubby_int(remaining > 0 ? remaining : 0)});
}
