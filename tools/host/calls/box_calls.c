/* The calls that give a run its box. */
#include "tools/host/internal.h"
#include "tools/host/store/box_owners.h"
#include "tools/host/store/box_users.h"

#include <cubby/log.h>
#include <cubby/zone.h>
#include <string.h>

#define MAX_REUSE_KEY_CHARS 1024
#define SWEEP_MS 20000

static const char NEW_BOX[] =
    "I work in another box for you here from now on, because access that is only for some people "
    "or chats cannot be in a box that others have used. Your earlier files are not in it. They are "
    "safe in the old one, so send them again, or ask the operator to copy them over.";

static int ask_boxes_take(host_call *call, const char *action, cubby_value *data,
                          cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = data;
    client *boxes = NULL;
    CUBBY_TRY(host_boxes(call->host, call->wait, &boxes, error));
    return client_call(boxes, action, request, call->wait, reply, error);
}

int turn_bound_box(host_turn *turn, client **boxes, const char **box_id, cubby_error *error) {
    pthread_mutex_lock(&turn->host->lock);
    *box_id = cubby_as_string(turn->box_id, NULL);
    pthread_mutex_unlock(&turn->host->lock);
    if (!*box_id) {
        return cubby_fail(error, CUBBY_INVALID,
                          "Runner must bind a Box before using sandbox tools or files");
    }
    return host_boxes(turn->host, cubby_wait_forever(), boxes, error);
}

/* A trial box would double the time to the first command. The run's own is the trial: see
 * start_box(). */
int serve_box_status(host_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    bool answered = ask_boxes_take(call, "status", CUBBY_OBJECT_OF({"check", cubby_bool(false)}),
                                   &status, error) == 0;
    int64_t limit = cubby_get_int(status, "max_warm", 0), used = cubby_get_int(status, "warm", 0);
    const char *reason = answered ? cubby_get_string(status, "reason", NULL) : error->message;
    *reply = CUBBY_OBJECT_OF({"enabled", cubby_bool(true)},
                             {"available", cubby_bool(cubby_get_bool(status, "available", false))},
                             {"limit", cubby_int(limit)}, {"used", cubby_int(used)},
                             {"remaining", cubby_int(limit > used ? limit - used : 0)},
                             {"required_reuse_key", cubby_string(call->turn->box)},
                             {"reason", cubby_string(reason)});
    return 0;
}

static int check_acquire(const host_call *call, const char *key, cubby_error *error) {
    size_t length = cubby_text_count_chars(cubby_text_of(key));
    if (length == 0 || length > MAX_REUSE_KEY_CHARS) {
        return cubby_fail(error, CUBBY_INVALID, "reuse_key must be a string of 1 to %d characters",
                          MAX_REUSE_KEY_CHARS);
    }
    for (size_t i = 0; i < cubby_count(call->data); i++) {
        cubby_text name = cubby_key_at(call->data, i);
        if (!cubby_text_equals(name, "reuse_key") && !cubby_text_equals(name, "options") &&
            !cubby_text_equals(name, "run_id")) {
            return cubby_fail(error, CUBBY_INVALID, "%.*s: Extra inputs are not permitted",
                              (int)name.size, name.data);
        }
    }
    if (cubby_count(cubby_get(call->data, "options")) > 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "No Box option can be specified; resource limits are Host-owned");
    }
    if (call->turn->box && strcmp(key, call->turn->box) != 0) {
        return cubby_fail(error, CUBBY_DENIED, "This run requires the Box reuse key %s",
                          call->turn->box);
    }
    return 0;
}

/* The zone is always named, since the boxes may be on another machine. A plugin whose setting is
 * not a zone's name says so itself. */
static cubby_value *box_variables(const host_turn *turn) {
    cubby_text setting = cubby_as_text(cubby_get_path(turn->context, "config.time-zone"));
    cubby_zone zone;
    if (cubby_zone_find(setting, time(NULL), &zone, NULL) < 0) {
        cubby_zone_find(cubby_text_of(""), time(NULL), &zone, NULL);
    }
    cubby_value *variables = cubby_object();
    cubby_object_merge(variables, turn->host->options.variables);
    cubby_object_merge(variables, scope_box_of(turn).variables);
    cubby_object_set_take(variables, "TZ", cubby_string(zone.name));
    return variables;
}

/* Each account's boxes are a tenant's, so no reuse key reaches another account's. */
static const char *tenant_of(const host_call *call) {
    return call->turn->chat->name.account ?: "";
}

/* The policy is always sent, so a box that once had the network does not keep it. The bot's file
 * gives its secrets again at each start, so the state folder need not hold them. */
static int open_box(host_call *call, const char *name, const char *image, cubby_value **found,
                    cubby_error *error) {
    scope_box given = scope_box_of(call->turn);
    bool has_secrets =
        !chat_is_local(call->turn->chat) &&
        cubby_count(given.variables) + cubby_count(cubby_get(given.network, "rules"));
    cubby_value *policy = given.network ? cubby_value_ref(given.network)
                                        : CUBBY_OBJECT_OF({"mode", cubby_string("off")});
    cubby_value *spec =
        CUBBY_OBJECT_OF({"network", policy}, {"image", image ? cubby_string(image) : NULL},
                        {"holds_secrets", has_secrets ? cubby_bool(true) : NULL});
    return ask_boxes_take(
        call, "open",
        CUBBY_OBJECT_OF({"door", cubby_string(BOX_DOOR)}, {"tenant", cubby_string(tenant_of(call))},
                        {"name", cubby_string(name)}, {"variables", box_variables(call->turn)},
                        {"folders", cubby_value_ref(call->turn->folders)}, {"spec", spec}),
        found, error);
}

static int stop_if_warm(host_call *call, const cubby_value *box, cubby_error *error) {
    if (cubby_text_equals(cubby_get_text(box, "state"), "stopped")) {
        return 0;
    }
    return ask_boxes_take(
        call, "stop", CUBBY_OBJECT_OF({"box", cubby_value_ref(cubby_get(box, "id"))}), NULL, error);
}

/* What a box has installed stands on its image, so one that has an image keeps it. */
static int give_image(host_call *call, const cubby_value *box, cubby_error *error) {
    const char *wanted = scope_box_of(call->turn).image,
               *has = cubby_get_string(box, "image", NULL);
    if (wanted && has && strcmp(wanted, has) != 0) {
        cubby_log(CUBBY_LOG_WARNING,
                  "the box %s keeps the image %s, and does not get %s. To change that, copy its "
                  "files out and remove it with `cubby box`",
                  cubby_get_text(box, "id").data, has, wanted);
    }
    if (!wanted || has) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *changed = NULL;
    CUBBY_TRY(open_box(call, cubby_get_string(box, "name", ""), wanted, &changed, error));
    return stop_if_warm(call, changed, error);
}

static box_user user_of(const host_turn *turn) {
    scope_box given = scope_box_of(turn);
    return (box_user){.chat = &turn->chat->name,
                      .sender = turn->sender,
                      .holder = turn->host->holder,
                      .for_chat = given.for_chat,
                      .for_person = given.for_person,
                      .is_personal = given.is_personal};
}

/* Rights change only between two hosts, but a box service's processes outlive a host, and keep the
 * variables that they started with. */
static int end_earlier_rights(host_call *call, const cubby_value *box, cubby_error *error) {
    /* Of two turns that come at once, the second must not stop what the first has started. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUBBY_LOCK(&lock);
    const host *host = call->host;
    const char *account = cubby_get_string(box, "tenant", ""),
               *name = cubby_get_string(box, "name", "");
    int stale = box_owners_is_stale(host->database, host->holder, account, name, error);
    if (stale <= 0) {
        return stale;
    }
    CUBBY_TRY(stop_if_warm(call, box, error));
    return box_owners_set_fresh(host->database, host->holder, account, name, error);
}

static int sweep_account(host_call *call, const char *account, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *listed = NULL;
    CUBBY_TRY(ask_boxes_take(
        call, "list",
        CUBBY_OBJECT_OF({"door", cubby_string(BOX_DOOR)}, {"tenant", cubby_string(account)}),
        &listed, error));
    const cubby_value *boxes = cubby_get(listed, "boxes");
    for (size_t i = 0; i < cubby_count(boxes); i++) {
        if (!cubby_text_equals(cubby_get_text(cubby_at(boxes, i), "state"), "stopped")) {
            CUBBY_TRY(end_earlier_rights(call, cubby_at(boxes, i), error));
        }
    }
    return 0;
}

/* The bot starts without its box service too, and then each box's next turn does this. */
static int sweep(void *user, host *host, cubby_error *error) {
    (void)user;
    const host_options *options = &host->options;
    if ((options->boxes && client_is_owner(options->boxes)) ||
        box_owners_has_reserved(host->database, error) == 0) {
        return 0;
    }
    host_call call = {host, .wait = cubby_wait_for(SWEEP_MS)};
    for (size_t i = 0; i < options->account_count; i++) {
        if (sweep_account(&call, options->accounts[i].name, error) < 0) {
            cubby_log(CUBBY_LOG_WARNING,
                      "background commands may keep what an earlier scope gave them, until their "
                      "box is next used or stops: %s",
                      error->message);
            break;
        }
    }
    return 0;
}

void scopes_add_sweep(host_extensions *extensions) {
    static const host_extension_type type = {.start = sweep};
    host_extensions_add(extensions, (host_extension){&type});
}

/* Else their files would seem to be lost. */
static void tell_of_new_box(host_turn *turn, const char *key, const char *name) {
    CUBBY_AUTO_VALUE cubby_value *last_key = NULL;
    box_users_last_key(turn->host->database, turn->chat->launcher, turn->sender, &last_key, NULL);
    cubby_text last = cubby_as_text(last_key);
    if (cubby_text_starts_with(last, key) && !cubby_text_equals(last, name)) {
        cubby_log(CUBBY_LOG_WARNING,
                  "because of a scope, %s now has the box %s. Its earlier files are in %s, which "
                  "others have used; `cubby box cp` copies them",
                  turn->chat->launcher, name, last.data);
        host_tell(turn->host, &turn->chat->name, turn->sender, NEW_BOX, NULL);
    }
}

/* With `exact`, a box that the turn may not use is refused. Without, it gets another in its place.
 */
static int open_for_turn(host_call *call, const char *key, bool exact, cubby_value **found,
                         cubby_error *error) {
    if (call->turn->box) {
        return ask_boxes_take(call, "find", CUBBY_OBJECT_OF({"name", cubby_string(key)}), found,
                              error);
    }
    if (chat_is_local(call->turn->chat)) {
        return open_box(call, key, NULL, found, error);
    }
    box_user user = user_of(call->turn);
    CUBBY_AUTO_VALUE cubby_value *name = NULL;
    int stale = box_owners_enter(call->host->database, &user, key, exact, &name, error);
    CUBBY_TRY(stale);
    CUBBY_TRY(open_box(call, cubby_as_string(name, ""), NULL, found, error));
    if (!cubby_text_equals(cubby_as_text(name), key)) {
        tell_of_new_box(call->turn, key, cubby_as_string(name, ""));
    }
    CUBBY_TRY(stale ? end_earlier_rights(call, *found, error) : 0);
    return give_image(call, *found, error);
}

static int acquire_box(host_call *call, const char *key, bool exact, cubby_value **found,
                       cubby_error *error) {
    CUBBY_TRY(open_for_turn(call, key, exact, found, error));
    CUBBY_LOCK(&call->host->lock);
    cubby_object_set_text_take(call->turn->acquired, cubby_get_text(*found, "id"),
                               call->turn->box ? cubby_string(key)
                                               : cubby_value_ref(cubby_get(*found, "name")));
    return 0;
}

int serve_acquire_box(host_call *call, cubby_value **reply, cubby_error *error) {
    const char *key = cubby_get_string(call->data, "reuse_key", "");
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(check_acquire(call, key, error));
    CUBBY_TRY(acquire_box(call, key, false, &found, error));
    bool busy = cubby_text_equals(cubby_get_text(found, "state"), "busy");
    *reply = CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(found, "id"))},
                             {"status", cubby_string(busy ? "running" : "idle")});
    return 0;
}

static bool has_acquired(host_turn *turn, const char *box_id) {
    CUBBY_LOCK(&turn->host->lock);
    return cubby_get(turn->acquired, box_id) != NULL;
}

/* A plugin may remember an id from an earlier run, but only its account's chat boxes are its to
 * use. */
static void acquire_by_id(host_call *call, const char *box_id) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_AUTO_VALUE cubby_value *opened = NULL;
    cubby_error ignored;
    if (ask_boxes_take(call, "find", CUBBY_OBJECT_OF({"name", cubby_string(box_id)}), &found,
                       &ignored) == 0 &&
        cubby_text_equals(cubby_get_text(found, "door"), BOX_DOOR) &&
        cubby_text_equals(cubby_get_text(found, "tenant"), tenant_of(call))) {
        acquire_box(call, cubby_get_string(found, "name", ""), true, &opened, &ignored);
    }
}

/* Where boxes cannot be isolated, this fails with the cause and the fix. */
static int start_box(host_call *call, const char *box_id, cubby_error *error) {
    return ask_boxes_take(call, "start", CUBBY_OBJECT_OF({"box", cubby_string(box_id)}), NULL,
                          error);
}

int serve_bind_box(host_call *call, cubby_value **reply, cubby_error *error) {
    host_turn *turn = call->turn;
    const char *box_id = cubby_get_string(call->data, "box_id", "");
    if (!turn->box && !has_acquired(turn, box_id)) {
        acquire_by_id(call, box_id);
    }
    if (!has_acquired(turn, box_id)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "Box not found in the current Workspace");
    }
    CUBBY_TRY(start_box(call, box_id, error));
    CUBBY_LOCK(&call->host->lock);
    if (turn->box_id && !cubby_text_equals(cubby_as_text(turn->box_id), box_id)) {
        return cubby_fail(error, CUBBY_INVALID, "A run cannot change its Box after binding");
    }

    if (!turn->box_id) {
        turn->box_id = cubby_string(box_id);
    }
    *reply = CUBBY_OBJECT_OF({"box_id", cubby_string(box_id)},
                             {"outbox", cubby_string_printf(OUTBOX_FORMAT, turn->id)});
    return 0;
}
