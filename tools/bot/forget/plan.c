/* A private chat is a person's only if nobody else has spoken in it. On Matrix a room can change
 * hands, and can be a group for a while, so the two kinds of one id are judged apart. */
#include "tools/bot/forget/plan.h"

#include "tools/host/store/address.h"
#include "tools/host/store/conversation.h"

#include <cubby/encoding.h>
#include <string.h>

/* Each `place` is a launcher, or a conversation's id. */
#define TRACES                                                                                \
    "SELECT launcher AS place, sender FROM turns UNION SELECT launcher, sender FROM talk"     \
    " UNION SELECT launcher, sender FROM jobs"                                                \
    " UNION SELECT launcher, sender FROM schedules UNION SELECT launcher, sender FROM log"    \
    " UNION SELECT launcher, json_extract(message, '$.sender') FROM inbox"                    \
    " UNION SELECT launcher, asker FROM outbox UNION SELECT launcher, NULL FROM chats"        \
    " UNION SELECT launcher, NULL FROM unsent UNION SELECT launcher, NULL FROM unreadable"    \
    " UNION SELECT DISTINCT conversation, NULL FROM history"                                  \
    " UNION SELECT ifnull(account || ':', '') || iif(is_group, 'group_', 'person_') || chat," \
    " sender FROM chat_names"

static void add(cubby_value *set, const char *key) {
    cubby_object_set_take(set, key, cubby_bool(true));
}

static cubby_value *place_key(const char *id, bool is_group) {
    return cubby_string_printf("%s_%s", is_group ? "group" : "person", id);
}

static const char *place_of(const cubby_value *trace) {
    return cubby_get_string(trace, "place", "");
}

/* The account's traces, each with its chat's `id`, `is_group` and `key`. */
static int read_traces(const forget_plan *plan, cubby_value *traces, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *account = cubby_string(plan->target.account);
    CUBBY_TRY(database_run_take(plan->database, TRACES, NULL, &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *trace =
            launcher_chat(conversation_launcher(place_of(cubby_at(rows, i))));
        if (trace && cubby_value_equals(cubby_get(trace, "account"), account)) {
            cubby_object_merge(trace, cubby_at(rows, i));
            cubby_object_set_take(trace, "key",
                                  place_key(cubby_get_string(trace, "id", ""),
                                            cubby_get_bool(trace, "is_group", false)));
            cubby_array_push_take(traces, CUBBY_MOVE(trace));
        }
    }
    return cubby_value_failed(traces) ? cubby_fail_memory(error) : 0;
}

static void add_whole(forget_plan *plan, const char *place, const char *id) {
    cubby_object_set_take(plan->launchers, conversation_launcher(place), cubby_string(id));
    add(plan->conversations, place);
    add(plan->chats, id);
}

static void add_whole_chat(forget_plan *plan, const char *id, bool is_group) {
    CUBBY_AUTO_VALUE cubby_value *launcher =
        launcher_of(&(chat_name){plan->target.account, id, .group = is_group});
    add_whole(plan, cubby_as_string(launcher, ""), id);
}

static void plan_chat(forget_plan *plan, const cubby_value *traces) {
    const char *id = plan->target.chat;
    add_whole_chat(plan, id, false);
    add_whole_chat(plan, id, true);
    for (size_t i = 0; i < cubby_count(traces); i++) {
        const cubby_value *trace = cubby_at(traces, i);
        if (cubby_text_equals(cubby_get_text(trace, "id"), id)) {
            add_whole(plan, place_of(trace), id);
            add(plan->people, cubby_get_string(trace, "sender", id));
        }
    }
}

/* Their id is in the history wherever they spoke, or were quoted, overheard or mentioned. */
static int add_if_named(forget_plan *plan, const cubby_value *trace, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *id = cubby_string(plan->target.sender);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(id);
    CUBBY_TRY(database_run_take(
        plan->database,
        "SELECT 1 FROM history WHERE conversation = ? AND instr(message, trim(?, '\"')) LIMIT 1",
        CUBBY_ARRAY_OF(cubby_string(place_of(trace)), CUBBY_MOVE(json)), &rows, error));
    if (cubby_count(rows) > 0) {
        add(plan->shared_chats, cubby_get_string(trace, "id", ""));
    }
    return 0;
}

/* The keys of the private chats in which only the person has spoken. */
static cubby_value *own_places(const cubby_value *traces, const char *person) {
    cubby_value *own = cubby_object();
    for (size_t i = 0; i < cubby_count(traces); i++) {
        const cubby_value *trace = cubby_at(traces, i);
        const char *speaker = cubby_get_string(trace, "sender", cubby_get_string(trace, "id", ""));
        if (!cubby_get_bool(trace, "is_group", false) && strcmp(speaker, person) == 0) {
            add(own, cubby_get_string(trace, "key", ""));
        }
    }
    for (size_t i = 0; i < cubby_count(traces); i++) {
        if (strcmp(cubby_get_string(cubby_at(traces, i), "sender", person), person) != 0) {
            cubby_object_remove(own, cubby_get_string(cubby_at(traces, i), "key", ""));
        }
    }
    return own;
}

static int plan_person(forget_plan *plan, const cubby_value *traces, cubby_error *error) {
    const char *person = plan->target.sender;
    CUBBY_AUTO_VALUE cubby_value *own = own_places(traces, person), *others = cubby_array();
    for (size_t i = 0; i < cubby_count(traces); i++) {
        const cubby_value *trace = cubby_at(traces, i);
        const char *id = cubby_get_string(trace, "id", "");
        const char *sender = cubby_get_string(trace, "sender", NULL);
        if (cubby_get_text_key(own, cubby_get_text(trace, "key"))) {
            add_whole(plan, place_of(trace), id);
            continue;
        }
        cubby_array_push_take(others, cubby_value_ref(trace));
        if (sender && strcmp(sender, person) == 0) {
            add(plan->shared_chats, id);
        } else if (!sender && cubby_get_bool(trace, "is_group", false)) {
            CUBBY_TRY(add_if_named(plan, trace, error));
        }
    }
    for (size_t i = 0; i < cubby_count(others); i++) {
        const char *id = cubby_get_string(cubby_at(others, i), "id", "");
        cubby_object_remove(plan->chats, id);
        if (cubby_get(plan->shared_chats, id)) {
            add(plan->shared_conversations, place_of(cubby_at(others, i)));
        }
    }
    return 0;
}

/* Adds the `key` of each row that a query gives for the account, the person and the launchers. */
static int add_keys(const forget_plan *plan, cubby_value *set, const char *sql,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(plan->database, sql,
                                CUBBY_OBJECT_OF({"account", cubby_string(plan->target.account)},
                                                {"sender", cubby_string(plan->target.sender)},
                                                {"launchers", cubby_json_string(plan->launchers)}),
                                &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        add(set, cubby_get_string(cubby_at(rows, i), "key", ""));
    }
    return 0;
}

/* An owner is `PLUGIN SCOPE[@ACCOUNT] SUBJECT`. Gives the subject, if the rest fits. */
static const char *subject_of(const forget_plan *plan, const char *owner, const char *scope) {
    const char *account = plan->target.account, *rest = owner + strcspn(owner, " ");
    CUBBY_AUTO_VALUE cubby_value *head =
        cubby_string_printf(" %s%s%s ", scope, account ? "@" : "", account ?: "");
    return cubby_text_starts_with(cubby_text_of(rest), cubby_as_text(head).data)
               ? rest + cubby_as_text(head).size
               : NULL;
}

static bool has_subject(const forget_plan *plan, const char *owner, const char *scope,
                        const cubby_value *set) {
    const char *subject = subject_of(plan, owner, scope);
    return subject && cubby_get(set, subject);
}

/* A local chat is its own person. */
static int plan_state(forget_plan *plan, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owners = cubby_object(), *runs = cubby_object();
    CUBBY_TRY(add_keys(plan, owners, "SELECT DISTINCT owner AS key FROM state", error));
    CUBBY_TRY(add_keys(plan, runs,
                       "SELECT run_id AS key FROM turns WHERE sender = :sender"
                       " OR launcher IN (SELECT key FROM json_each(:launchers))",
                       error));
    const char *person = plan->target.account ? plan->target.sender : plan->target.chat;
    for (size_t i = 0; i < cubby_count(owners); i++) {
        const char *owner = cubby_key_at(owners, i).data, *actor = subject_of(plan, owner, "actor");
        const char *conversation = subject_of(plan, owner, "conversation");
        if ((conversation && cubby_get(plan->launchers, conversation_launcher(conversation))) ||
            (actor && person && strcmp(actor, person) == 0) ||
            has_subject(plan, owner, "chat", plan->chats) ||
            has_subject(plan, owner, "subject", runs)) {
            add(plan->state_owners, owner);
        } else if (has_subject(plan, owner, "conversation", plan->shared_conversations) ||
                   has_subject(plan, owner, "chat", plan->shared_chats)) {
            cubby_object_set_take(plan->shared_owners, owner, cubby_string(conversation));
        }
    }
    return 0;
}

#define VALUES_OF(plan)                                                                    \
    {                                                                                      \
        &(plan)->chats, &(plan)->launchers, &(plan)->conversations, &(plan)->state_owners, \
            &(plan)->people, &(plan)->shared_chats, &(plan)->shared_conversations,         \
            &(plan)->shared_owners, &(plan)->message_ids, &(plan)->box_names               \
    }

int forget_plan_make(forget_plan *plan, database *database, client *boxes, forget_target target,
                     cubby_wait wait, cubby_error *error) {
    *plan = (forget_plan){database, target, .boxes = cubby_array()};
    cubby_value **sets[] = VALUES_OF(plan);
    for (size_t i = 0; i < CUBBY_COUNT(sets); i++) {
        *sets[i] = cubby_object();
    }
    CUBBY_AUTO_VALUE cubby_value *traces = cubby_array();
    CUBBY_TRY(read_traces(plan, traces, error));
    if (target.chat) {
        plan_chat(plan, traces);
    } else {
        CUBBY_TRY(plan_person(plan, traces, error));
    }
    CUBBY_TRY(add_keys(plan, plan->message_ids,
                       "SELECT message_id AS key FROM talk WHERE account = :account"
                       " AND sender = :sender AND message_id NOT NULL",
                       error));
    CUBBY_TRY(plan_state(plan, error));
    CUBBY_TRY(boxes ? forget_boxes_find(plan, boxes, wait, error) : 0);
    for (size_t i = 0; i < CUBBY_COUNT(sets); i++) {
        CUBBY_TRY(cubby_value_failed(*sets[i]) ? cubby_fail_memory(error) : 0);
    }
    return cubby_value_failed(plan->boxes) ? cubby_fail_memory(error) : 0;
}

void forget_plan_clear(forget_plan *plan) {
    cubby_value **sets[] = VALUES_OF(plan);
    for (size_t i = 0; i < CUBBY_COUNT(sets); i++) {
        cubby_value_clear(sets[i]);
    }
    cubby_value_clear(&plan->boxes);
}
