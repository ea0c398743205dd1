/* Adding, finding and describing schedules. */
#include "tools/bot/schedules/table.h"

#include "tools/bot/schedules/rule.h"
#include "tools/host/store/address.h"

static int check_bounds(database *tables, const schedule_bounds *bounds, const cubby_value *row,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(
        tables,
        "SELECT sum(chat = :chat) AS in_chat, sum(sender = :sender AND NOT is_paused) AS own,"
        " sum(sender = :sender AND depth > 0 AND NOT is_paused) AS unasked"
        " FROM schedules WHERE account = :account",
        cubby_value_ref(row), &rows, error));
    const cubby_value *counts = cubby_at(rows, 0);
    bool person_is_full = cubby_get_int(counts, "own", 0) >= bounds->max_per_person;
    if (person_is_full || cubby_get_int(counts, "in_chat", 0) >= bounds->max_per_chat) {
        return cubby_fail(
            error, CUBBY_LIMIT, "%s may have %lld schedules. Ask the user which one to cancel",
            person_is_full ? "a person, in all chats together," : "this chat",
            (long long)(person_is_full ? bounds->max_per_person : bounds->max_per_chat));
    }
    if (cubby_get_int(row, "depth", 0) > 0 &&
        cubby_get_int(counts, "unasked", 0) >= SCHEDULES_MAX_UNASKED) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "%d schedules already wait that no message of the user's made. Tell the "
                          "user, who can ask for more",
                          SCHEDULES_MAX_UNASKED);
    }
    return 0;
}

int table_add(database *tables, const schedule_bounds *bounds, cubby_value *row,
              cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *same = NULL, *added = NULL;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(database_run_take(
        tables,
        "SELECT number FROM schedules WHERE account = :account AND chat = :chat"
        " AND launcher = :launcher AND sender = :sender AND task = :task AND zone = :zone"
        " AND rule IS :rule AND abs(due - :due) < 60",
        cubby_value_ref(row), &same, error));
    if (cubby_count(same) > 0) {
        cubby_object_merge(row, cubby_at(same, 0));
        return 1;
    }
    CUBBY_TRY(check_bounds(tables, bounds, row, error));
    CUBBY_TRY(database_run_take(
        tables,
        "INSERT INTO schedules VALUES (NULL, :launcher, :account, :chat, :thread, :is_group,"
        " :sender, :sender_name, :asked_in, :task, :zone, :rule, :start, :due, NULL, NULL, :depth,"
        " 0) RETURNING number",
        cubby_value_ref(row), &added, error));
    cubby_object_merge(row, cubby_at(added, 0));
    return database_commit(&transaction, error);
}

int table_of_chat(database *tables, const chat_name *chat, cubby_value **rows, cubby_error *error) {
    return database_run_take(
        tables, "SELECT * FROM schedules WHERE account = ? AND chat = ? ORDER BY due, number",
        CUBBY_ARRAY_OF(cubby_string(chat->account), cubby_string(chat->id)), rows, error);
}

#define IN_CHAT " WHERE account = :account AND chat = :chat"
#define TO_RESUME \
    IN_CHAT " AND iif(is_paused = 1, launcher = :launcher, is_paused AND sender = :sender)"

int table_pause(database *tables, const chat_name *chat, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_unsynced_take(tables,
                                         "UPDATE schedules SET is_paused = 1" IN_CHAT
                                         " AND launcher = :launcher AND NOT is_paused RETURNING 1",
                                         address_of(chat, ""), &rows, error));
    return (int)cubby_count(rows);
}

int table_pause_for_owner(database *tables, const cubby_value *row, cubby_error *error) {
    return database_run_unsynced_take(
        tables, "UPDATE schedules SET is_paused = 2" IN_CHAT " AND sender = :sender",
        cubby_value_ref(row), NULL, error);
}

/* Every turn asks, and reading takes no lock. */
int table_resume(database *tables, const host_message *message, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *which = address_of(&message->chat, ""), *rows = NULL;
    cubby_object_set_take(which, "sender", cubby_string(message->sender));
    CUBBY_TRY(database_run_take(tables, "SELECT 1 FROM schedules" TO_RESUME, cubby_value_ref(which),
                                &rows, error));
    if (cubby_count(rows) > 0) {
        CUBBY_TRY(database_run_unsynced_take(tables, "UPDATE schedules SET is_paused = 0" TO_RESUME,
                                             cubby_value_ref(which), NULL, error));
    }
    return (int)cubby_count(rows);
}

void table_append_times(const cubby_value *row, cubby_buffer *out) {
    const char *zone = cubby_get_string(row, "zone", "UTC");
    const char *text = cubby_get_string(row, "rule", NULL);
    moment_words due = zones_words(zone, cubby_get_int(row, "due", 0));
    rule parsed;
    if (text && rule_parse(text, &(cubby_zone){"UTC"}, &parsed, NULL) == 0) {
        rule_append_words(&parsed, zone, out);
        cubby_buffer_printf(out, " (%s), next on %s", zone, due.text);
    } else {
        cubby_buffer_printf(out, "once, on %s (%s)", due.text, zone);
    }
}
