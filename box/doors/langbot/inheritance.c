/* Decides whether an old box is a chat's, and hands it over. */
#include "box/doors/langbot/inheritance.h"

#include "box/doors/langbot/agent_request.h"
#include "box/doors/langbot/chats.h"
#include "box/doors/langbot/listing.h"

#include <cubby/log.h>

enum {
    STEP_TIMEOUT_MS = 20000,
};

/* The box that `data` names by `which`, or NULL. */
static box *open_box(const langbot *door, const tenant *caller, const cubby_value *data,
                     const char *which) {
    box_key key = {WIRE_DOOR, caller->name, cubby_get_string(data, which, "")};
    box *found = NULL;
    cubby_error error;
    box_open(door->context->engine, &key, BOX_FIND, NULL, &found, &error);
    return found;
}

static box *open_unnamed(const langbot *door, const tenant *caller, const cubby_value *data,
                         const char *which) {
    AUTO_BOX box *found = open_box(door, caller, data, which);
    return found && !chat_is_named(found) ? CUBBY_MOVE(found) : NULL;
}

static bool is_empty(box *home) {
    CUBBY_AUTO_CLOSE int workspace = -1;
    cubby_error error;
    if (box_workspace_open(home, &workspace, &error) < 0) {
        return false;
    }
    CUBBY_AUTO_CLOSE int readable = listing_open(workspace, ".");
    CUBBY_AUTO_VALUE cubby_value *names = listing_read(readable);
    return readable >= 0 && cubby_count(names) == 0;
}

int inheritance_inspect(langbot *door, const tenant *caller, const cubby_value *data,
                        cubby_wait wait, cubby_value **reply, cubby_error *error) {
    (void)wait, (void)error;
    AUTO_BOX box *fresh = open_box(door, caller, data, "new_name");
    if (fresh && chat_is_named(fresh)) {
        *reply = CUBBY_OBJECT_OF({"is_settled", cubby_bool(true)});
        return 0;
    }
    *reply = CUBBY_OBJECT_OF({"has_files", fresh && !is_empty(fresh) ? cubby_bool(true) : NULL});
    AUTO_BOX box *old = open_unnamed(door, caller, data, "old_name");
    if (old) {
        /* LocalAgent makes such boxes after the upgrade too, and no history shows whose those are.
         */
        CUBBY_AUTO_VALUE cubby_value *found = box_describe(old);
        int64_t made_ms = cubby_get_int(found, "created_at_ms", 0);
        int64_t upgraded_ms = roots_upgraded_at_ms(door->workspaces.roots);
        cubby_object_set_take(
            *reply, "old",
            CUBBY_OBJECT_OF(
                {"id", cubby_string(box_id(old))},
                {"history_before_ms", cubby_int(made_ms > upgraded_ms ? 0 : upgraded_ms)}));
    }
    return 0;
}

int inheritance_delete_new(langbot *door, const tenant *caller, const cubby_value *data,
                           cubby_wait wait, cubby_value **reply, cubby_error *error) {
    (void)reply;
    CUBBY_LOCK(&door->naming_mutex);
    AUTO_BOX box *fresh = open_unnamed(door, caller, data, "new_name");
    return fresh && is_empty(fresh)
               ? box_delete(fresh, cubby_wait_within(wait, STEP_TIMEOUT_MS), error)
               : 0;
}

int inheritance_rename_old(langbot *door, const tenant *caller, const cubby_value *data,
                           cubby_wait wait, cubby_value **reply, cubby_error *error) {
    (void)reply;
    CUBBY_LOCK(&door->naming_mutex);
    AUTO_BOX box *old = open_unnamed(door, caller, data, "old_name");
    if (!old) {
        return 0;
    }
    /* What another bot's chat left running there must not see this chat's next files. */
    CUBBY_TRY(box_stop(old, cubby_wait_within(wait, STEP_TIMEOUT_MS), error));
    CUBBY_TRY(box_rename(old, cubby_get_string(data, "new_name", ""), error));
    cubby_log(CUBBY_LOG_INFO, "box %s now belongs to one bot's chat", box_id(old));
    return chat_note_names(old, data, error);
}

/* One chat's claim. */
typedef struct claim {
    const routing *routing;
    rpc_request *request;
    tenant caller;
    const cubby_value *data;
} claim;

/* Takes a step on every replica, and merges what they say into `all`, which may be NULL. */
static int take_step(const claim *self, const char *action, inheritance_step *step,
                     cubby_value *all, cubby_error *error) {
    cubby_wait wait = {CUBBY_NEVER, rpc_request_cancel(self->request)};
    cubby_value *own = NULL;
    CUBBY_TRY(step(self->routing->door, &self->caller, self->data, wait, &own, error));
    CUBBY_AUTO_VALUE cubby_value *replies = CUBBY_ARRAY_OF(own);
    int result = self->routing->others
                     ? mirror_gather(self->routing->others, action, self->data,
                                     rpc_request_context(self->request), wait, replies, error)
                     : 0;
    for (size_t i = 0; all && i < cubby_count(replies); i++) {
        cubby_object_merge(all, cubby_at(replies, i));
    }
    return result;
}

static bool is_certain(const cubby_value *evidence, const cubby_value *old) {
    return cubby_get_bool(evidence, "only_bot", false) ||
           cubby_get_int(evidence, "first_message_s", INT64_MAX) <=
               cubby_get_int(old, "history_before_ms", 0) / 1000;
}

static void tell_operator(const cubby_value *asked, const cubby_value *old) {
    CUBBY_AUTO_BUFFER cubby_buffer chat = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_quoted(&chat, cubby_get_text(asked, "chat"));
    const char *id = cubby_get_string(old, "id", "");
    cubby_log(CUBBY_LOG_WARNING,
              "a chat gets a new box, and the older box %s with its key is kept, since it may be "
              "another bot's. If it is this chat's, run: cubby box assign %s %s",
              id, id, cubby_buffer_text(&chat).data);
}

int inheritance_settle(const routing *self, rpc_request *request, cubby_value **reply,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *asked = NULL;
    CUBBY_TRY(agent_request_read(rpc_request_data(request), &asked, error));
    if (!cubby_get(asked, "chat") || !cubby_get_bool(asked, "inherits", false)) {
        return 0;
    }
    chat_session fresh = chat_session_of(cubby_get_text(asked, "chat"));
    chat_session old = chat_session_of(cubby_get_text(asked, "plain_key"));
    CUBBY_AUTO_VALUE cubby_value *data = cubby_value_copy(asked), *found = cubby_object();
    cubby_object_set_take(data, "new_name", cubby_string(fresh.id));
    cubby_object_set_take(data, "old_name", cubby_string(old.id));
    claim made = {self, request, .data = data};
    CUBBY_TRY(actions_identify(self->door, request, &made.caller, error));

    int result = take_step(&made, ACTION_INSPECT_BOXES, inheritance_inspect, found, error);
    if (cubby_get(found, "is_settled")) {
        return 0;
    }
    CUBBY_TRY(result); /* The old box may be on the replica that is down. */
    const cubby_value *evidence = cubby_get(asked, "evidence");
    if (!cubby_get(found, "old")) {
        return 0;
    }
    if (!evidence) {
        CUBBY_AUTO_VALUE cubby_value *answer =
            CUBBY_OBJECT_OF({"wants_evidence", cubby_bool(true)});
        *reply = agent_request_result(fresh.id, answer);
        return 1;
    }
    if (!is_certain(evidence, cubby_get(found, "old")) || cubby_get(found, "has_files")) {
        tell_operator(asked, cubby_get(found, "old"));
        return 0;
    }
    CUBBY_TRY(take_step(&made, ACTION_DELETE_NEW_BOX, inheritance_delete_new, NULL, error));
    return take_step(&made, ACTION_RENAME_OLD_BOX, inheritance_rename_old, NULL, error);
}
