/* Listing and cancelling, for /schedules and for the tool. */
#include "tools/bot/commands.h"
#include "tools/bot/schedules/internal.h"
#include "tools/host/internal.h"

#include <string.h>

#define SHOWN_TASK_BYTES 200
#define SHOWN_NAME_BYTES 64
#define BETWEEN_NUMBERS " ,#[]\""

static bool is_own(const cubby_value *row, const host_message *asker) {
    return cubby_text_equals(cubby_get_text(row, "sender"), host_message_sender(asker));
}

/* On one line, so that a task or a name cannot pass for another schedule. */
static void append_cut(cubby_buffer *out, cubby_text whole, size_t max_bytes) {
    cubby_text rest = cubby_text_head_bytes(whole, max_bytes);
    bool is_cut = rest.size < whole.size;
    while (rest.size > 0) {
        const char *from = rest.data;
        uint32_t point = cubby_text_next(&rest);
        bool breaks = point < ' ' || point == 0x85 || point == 0x2028 || point == 0x2029;
        cubby_buffer_append(out, breaks ? " " : from, breaks ? 1 : (size_t)(rest.data - from));
    }
    cubby_buffer_append_string(out, is_cut ? "..." : "");
}

static void append_row(const cubby_value *row, const host_message *asker, size_t task_bytes,
                       cubby_buffer *out) {
    cubby_buffer_printf(out, "#%lld ", (long long)cubby_get_int(row, "number", 0));
    table_append_times(row, out);
    if (!is_own(row, asker)) {
        cubby_buffer_append_string(out, ", for ");
        append_cut(out,
                   cubby_text_of(cubby_get_string(row, "sender_name", NULL)
                                     ?: cubby_get_string(row, "sender", "")),
                   SHOWN_NAME_BYTES);
    }
    if (cubby_get_int(row, "is_paused", 0)) {
        cubby_buffer_printf(out, ", paused until %s writes to the bot there",
                            cubby_get_int(row, "is_paused", 0) == 1 ? "somebody" : "its owner");
    }
    cubby_buffer_append_string(out, ": ");
    append_cut(out, cubby_get_text(row, "task"), task_bytes);
    cubby_buffer_append_string(out, "\n");
}

int schedules_list(schedules *self, const host_message *asker, size_t task_bytes, cubby_buffer *out,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(table_of_chat(host_database(self->host), &asker->chat, &rows, error));
    bool sees_all = host_is_from_admin(self->host, asker);
    size_t shown = 0;
    for (size_t i = 0; i < cubby_count(rows); i++) {
        if (sees_all || is_own(cubby_at(rows, i), asker)) {
            append_row(cubby_at(rows, i), asker, task_bytes, out);
            shown++;
        }
    }
    if (shown == 0) {
        cubby_buffer_append_string(out, "You have no schedules in this chat.\n");
    }
    if (shown < cubby_count(rows)) {
        cubby_buffer_printf(out, "Other people have %zu here.\n", cubby_count(rows) - shown);
    }
    return (int)shown;
}

static const cubby_value *find_row(const cubby_value *rows, int64_t number) {
    for (size_t i = 0; i < cubby_count(rows); i++) {
        if (cubby_get_int(cubby_at(rows, i), "number", 0) == number) {
            return cubby_at(rows, i);
        }
    }
    return NULL;
}

static int choose(const cubby_value *rows, const host_message *asker, bool may_any,
                  const char *which, cubby_value *chosen, cubby_error *error) {
    if (strcasecmp(which, "all") == 0) {
        for (size_t i = 0; i < cubby_count(rows); i++) {
            if (is_own(cubby_at(rows, i), asker)) {
                cubby_array_push_take(chosen, cubby_value_ref(cubby_at(rows, i)));
            }
        }
        return cubby_count(chosen) > 0
                   ? 0
                   : cubby_fail(error, CUBBY_NOT_FOUND, "you have no schedules in this chat");
    }
    do {
        char *end = NULL;
        which += strspn(which, BETWEEN_NUMBERS);
        long long number = strtoll(which, &end, 10);
        const cubby_value *row = find_row(rows, number);
        if (end == which) {
            return cubby_fail(error, CUBBY_INVALID,
                              "give a schedule's number from the list, or all");
        }
        if (!row) {
            return cubby_fail(error, CUBBY_NOT_FOUND,
                              "this chat has no schedule #%lld. The list shows their numbers",
                              number);
        }
        if (!may_any && !is_own(row, asker)) {
            return cubby_fail(error, CUBBY_DENIED,
                              "#%lld is somebody else's. Only they or an admin can cancel it",
                              number);
        }
        if (!find_row(chosen, number)) {
            cubby_array_push_take(chosen, cubby_value_ref(row));
        }
        which = end + strspn(end, BETWEEN_NUMBERS);
    } while (*which);
    return 0;
}

int schedules_cancel(schedules *self, const host_message *asker, const char *which,
                     cubby_buffer *out, cubby_error *error) {
    database *tables = host_database(self->host);
    bool may_any = host_is_from_admin(self->host, asker);
    CUBBY_AUTO_VALUE cubby_value *rows = NULL, *chosen = cubby_array();
    CUBBY_LOCK(&self->starting);
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_SYNCED, &transaction, error));
    CUBBY_TRY(table_of_chat(tables, &asker->chat, &rows, error));
    CUBBY_TRY(choose(rows, asker, may_any, which, chosen, error));
    for (size_t i = 0; i < cubby_count(chosen); i++) {
        const cubby_value *row = cubby_at(chosen, i);
        CUBBY_TRY(database_run_take(tables, "DELETE FROM schedules WHERE number = :number",
                                    cubby_value_ref(row), NULL, error));
        cubby_buffer_printf(out, "Cancelled #%lld: ", (long long)cubby_get_int(row, "number", 0));
        append_cut(out, cubby_get_text(row, "task"), SHOWN_TASK_BYTES);
        cubby_buffer_append_string(out, "\n");
    }
    return database_commit(&transaction, error);
}

bool slash_schedules_work(const host *host) {
    return host_extension_find(host, &schedules_type);
}

int slash_schedules(const slash_call *call, cubby_error *error) {
    schedules *self = host_extension_find(call->host, &schedules_type);
    cubby_text typed = cubby_text_of(call->argument), which = {0};
    if (!self || !call->message->chat.account) {
        cubby_buffer_append_string(
            call->out, call->message->chat.account
                           ? "Schedules are turned off for this bot."
                           : "There are no schedules here: nothing runs once this terminal is "
                             "closed. `cubby bot` has them.");
        return 0;
    }
    if (slash_matches(typed, "cancel", true, &which) ||
        slash_matches(typed, "stop", true, &which) ||
        slash_matches(typed, "delete", true, &which)) {
        CUBBY_AUTO_VALUE cubby_value *numbers = cubby_string_text(which);
        return schedules_cancel(self, call->message, cubby_as_string(numbers, ""), call->out,
                                error);
    }
    if (typed.size > 0 && !slash_matches(typed, "list", false, &which)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "send it alone for the list, or with cancel and a number. To add a "
                          "schedule, just ask for it");
    }
    int shown = schedules_list(self, call->message, SHOWN_TASK_BYTES, call->out, error);
    CUBBY_TRY(shown);
    cubby_buffer_append_string(call->out, shown > 0
                                              ? "To cancel one, send /schedules cancel NUMBER."
                                              : "To add one, just ask for it.");
    return 0;
}
