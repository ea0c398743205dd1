/* How each table of the chat database is forgotten. A test fails for a table that is not here. */
#include "tools/bot/forget/digest.h"
#include "tools/bot/forget/plan.h"
#include "tools/host/store/inbox.h"

#include <cubby/encoding.h>
#include <string.h>

/* `:sender` is NULL when a chat is forgotten, and then equals nothing. */
#define IN(set) " IN (SELECT key FROM json_each(:" set "))"
#define OF_ACCOUNT "account IS :account AND "
#define IN_CHAT "launcher" IN("launchers")
#define IN_CHAT_OR(theirs) IN_CHAT " OR " OF_ACCOUNT theirs
#define IN_CHAT_OR_THEIRS IN_CHAT_OR("sender = :sender")
#define THEIR_TURN "sender = :sender AND launcher GLOB :account || ':*'"
#define IS_TARGET(column) "(" column " = :sender OR " column IN("chats") ")"
#define OF_MESSAGE(path) "json_extract(message, '$." path "')"
#define UNSEEN_IN(table) " AND sender NOT IN (SELECT sender FROM " table " WHERE sender NOT NULL)"

/* Our agent's keys end in a digest of their chat, also those that it keeps in a wider scope. */
#define AGENTS_KEY "key GLOB 'cubby.*' AND substr(key, -33, 1) = '.'"
#define OF_OWNERS "owner" IN("state_owners")

typedef struct rule {
    const char *table;
    const char *where; /* NULL if the rule deletes and changes nothing. */
    const char *set;   /* NULL deletes the rows. */
    int (*before)(const forget_plan *plan, const cubby_value *parameters, cubby_error *error);
} rule;

/* A platform may give a message again, and the inbox and the talk would no longer know it. */
static int keep_message_digests(const forget_plan *plan, const cubby_value *parameters,
                                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        plan->database,
        "SELECT chat, message_id FROM inbox WHERE account NOT NULL AND message_id NOT NULL"
        " AND " IN_CHAT " UNION SELECT chat, message_id FROM talk WHERE message_id NOT NULL"
        " AND (" IN_CHAT_OR_THEIRS ")",
        cubby_value_ref(parameters), &rows, error));
    CUBBY_TRY(forgotten_messages_prune(plan->database, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *row = cubby_at(rows, i);
        CUBBY_TRY(forgotten_message_add(plan->database, plan->target.account,
                                        cubby_get_string(row, "chat", ""),
                                        cubby_get_string(row, "message_id", ""), error));
    }
    return 0;
}

/* Forgetting lets nobody in or out, so a standing stays, under a digest of its id. */
static int hide_access(const forget_plan *plan, const cubby_value *parameters, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(plan->database,
                                "SELECT * FROM access WHERE " OF_ACCOUNT IS_TARGET("id"),
                                cubby_value_ref(parameters), &rows, error));
    for (size_t i = 0; i < cubby_count(rows); i++) {
        cubby_value *row = cubby_value_copy(cubby_at(rows, i));
        forgotten_id digest =
            forgotten_id_of(plan->target.account, cubby_get_string(row, "id", ""));
        cubby_object_set_take(row, "digest", cubby_string(digest.text));
        CUBBY_TRY(database_run_take(plan->database,
                                    "UPDATE OR REPLACE access SET id = :digest, name = NULL,"
                                    " welcome_in = NULL WHERE account = :account AND id = :id",
                                    row, NULL, error));
    }
    return 0;
}

/* A backlog's jobs are under their chats' ids. */
static cubby_value *without_target(const forget_plan *plan, const cubby_value *object, int depth) {
    cubby_value *kept = cubby_value_copy(object);
    for (size_t i = 0; depth > 0 && cubby_value_is(object, CUBBY_OBJECT) && i < cubby_count(object);
         i++) {
        const char *key = cubby_key_at(object, i).data;
        if (cubby_get(plan->chats, key)) {
            cubby_object_remove(kept, key);
        } else {
            cubby_object_set_take(kept, key, without_target(plan, cubby_at(object, i), depth - 1));
        }
    }
    return kept;
}

static int clean_cursor(const forget_plan *plan, const cubby_value *parameters,
                        cubby_error *error) {
    (void)parameters;
    CUBBY_AUTO_VALUE cubby_value *cursor = NULL, *before = NULL;
    CUBBY_TRY(inbox_cursor(plan->database, plan->target.account, &cursor, error));
    cubby_json_parse(cubby_as_text(cursor), &before, NULL);
    CUBBY_AUTO_VALUE cubby_value *after = without_target(plan, before, 2);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(after);
    return !before || cubby_value_equals(before, after)
               ? 0
               : inbox_set_cursor(plan->database, plan->target.account, cubby_as_string(json, NULL),
                                  error);
}

/* In this order. part.c has dealt with the shared chats' history and state. */
static const rule rules[] = {
    {"forgotten_messages", .before = keep_message_digests},
    {"history", "conversation" IN("conversations")},
    {"state",
     OF_OWNERS " OR " AGENTS_KEY " AND substr(key, -32) IN"
               " (SELECT substr(key, -32) FROM state WHERE " OF_OWNERS " AND " AGENTS_KEY ")"},
    {"chats", IN_CHAT},
    {"inbox", IN_CHAT},
    {"inbox", OF_ACCOUNT OF_MESSAGE("sender") " = :sender", "state = 'done', message = NULL"},
    {"inbox",
     OF_ACCOUNT "(" OF_MESSAGE("quoted.sender") " = :sender OR chat" IN(
         "shared_chats") " AND " OF_MESSAGE("reply_to") IN("message_ids") ")",
     "message = json_remove(message, '$.quoted', '$.reply_to')"},
    {"outbox", IN_CHAT_OR("asker = :sender")},
    {"unreadable", IN_CHAT},

    /* The next turn takes these, so they are about the last one. */
    {"unsent", IN_CHAT " OR launcher IN (SELECT launcher FROM (SELECT launcher, sender, max(seq)"
                       " FROM turns GROUP BY launcher) WHERE " THEIR_TURN ")"},
    {"talk", IN_CHAT_OR_THEIRS},
    {"turns", IN_CHAT " OR " THEIR_TURN},
    {"jobs", IN_CHAT_OR_THEIRS},
    {"schedules", IN_CHAT_OR_THEIRS},
    {"log", IN_CHAT_OR_THEIRS},
    {"log", OF_ACCOUNT "run_id IS NULL AND " IS_TARGET("json_extract(entry, '$.about')"),
     "entry = json_set(entry, '$.about', '[forgotten]')"},
    {"chat_names", OF_ACCOUNT "(sender = :sender OR chat" IN("chats") ")"},
    {"person_names", OF_ACCOUNT "(sender = :sender OR sender" IN("people") UNSEEN_IN("turns")
                         UNSEEN_IN("talk") UNSEEN_IN("chat_names") UNSEEN_IN("log") ")"},
    {"strangers", OF_ACCOUNT "(" IS_TARGET("id") " OR told_in" IN("chats") ")"},
    {"access", OF_ACCOUNT "welcome_in" IN("chats"), "welcome_in = NULL", hide_access},
    {"accounts", .before = clean_cursor},
    {"forgettings", OF_ACCOUNT "state = 'asked' AND (sender = :sender OR chat" IN("chats") ")"},

    /* These hold only digests. The first is today's count against a cap. */
    {"daily_use"},
    {"box_owners"},

    /* A group's two ids. Its standing, also in the bot's file, may be under either. */
    {"moves"},
};

static cubby_value *parameters_of(const forget_plan *plan) {
    return CUBBY_OBJECT_OF({"account", cubby_string(plan->target.account)},
                           {"sender", cubby_string(plan->target.sender)},
                           {"chats", cubby_json_string(plan->chats)},
                           {"launchers", cubby_json_string(plan->launchers)},
                           {"conversations", cubby_json_string(plan->conversations)},
                           {"state_owners", cubby_json_string(plan->state_owners)},
                           {"people", cubby_json_string(plan->people)},
                           {"shared_chats", cubby_json_string(plan->shared_chats)},
                           {"message_ids", cubby_json_string(plan->message_ids)});
}

static const rule *rule_of(const char *table) {
    for (size_t i = 0; i < CUBBY_COUNT(rules); i++) {
        if (strcmp(rules[i].table, table) == 0) {
            return &rules[i];
        }
    }
    return NULL;
}

bool forget_knows_table(const char *table) {
    return rule_of(table) != NULL;
}

int forget_tables_count(const forget_plan *plan, const char *table, int64_t *rows,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_AUTO_VALUE cubby_value *sql = cubby_string_printf(
        "SELECT count(*) AS count FROM %s WHERE %s", table, rule_of(table)->where);
    CUBBY_TRY(database_run_take(plan->database, cubby_as_string(sql, ""), parameters_of(plan),
                                &found, error));
    *rows = cubby_get_int(cubby_at(found, 0), "count", 0);
    return 0;
}

static int apply(const forget_plan *plan, const rule *one, const cubby_value *parameters,
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *sql =
        one->set
            ? cubby_string_printf("UPDATE %s SET %s WHERE %s", one->table, one->set, one->where)
            : cubby_string_printf("DELETE FROM %s WHERE %s", one->table, one->where);
    return database_run_take(plan->database, cubby_as_string(sql, ""), cubby_value_ref(parameters),
                             NULL, error);
}

int forget_tables_erase(const forget_plan *plan, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *parameters = parameters_of(plan);
    for (const rule *one = rules; one < rules + CUBBY_COUNT(rules); one++) {
        CUBBY_TRY(one->before ? one->before(plan, parameters, error) : 0);
        CUBBY_TRY(one->where ? apply(plan, one, parameters, error) : 0);
    }
    return 0;
}
