/* A conversation has one turn at a time, so an answer is to whoever spoke last before it. */
#include "tools/bot/forget/plan.h"
#include "tools/bot/forget/redact.h"

#include <cubby/encoding.h>

#define SUMMARY_KEY "runner.compaction.checkpoint"
#define OUR_AGENTS_KEY "cubby."

typedef struct pass {
    const forget_plan *plan;
    redaction redaction;
    cubby_value *changed; /* Conversations, as keys. */
    int64_t messages;
} pass;

typedef int visitor(pass *self, const cubby_value *row, const cubby_value *message, bool is_theirs,
                    cubby_error *error);

static void pass_clear(pass *self) {
    redaction_clear(&self->redaction);
    cubby_value_clear(&self->changed);
}

static int visit_conversation(pass *self, cubby_text conversation, visitor *visit,
                              cubby_error *error) {
    bool is_theirs = false;
    for (int64_t seq = 0, before = -1; seq > before;) {
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(database_run_take(
            self->plan->database,
            "SELECT * FROM history WHERE conversation = ? AND seq > ? ORDER BY seq LIMIT 50",
            CUBBY_ARRAY_OF(cubby_string_text(conversation), cubby_int(before = seq)), &rows,
            error));
        for (size_t i = 0; i < cubby_count(rows); i++) {
            const cubby_value *row = cubby_at(rows, i);
            CUBBY_AUTO_VALUE cubby_value *message = NULL;
            CUBBY_TRY(cubby_json_parse(cubby_get_text(row, "message"), &message, error));
            if (cubby_text_equals(cubby_get_text(message, "role"), "user")) {
                is_theirs = cubby_text_equals(cubby_get_text(message, "actor_id"),
                                              self->plan->target.sender);
            }
            CUBBY_TRY(visit(self, row, message, is_theirs, error));
            seq = cubby_get_int(row, "seq", 0);
        }
    }
    return 0;
}

static int visit_all(pass *self, visitor *visit, cubby_error *error) {
    const cubby_value *conversations = self->plan->shared_conversations;
    for (size_t i = 0; i < cubby_count(conversations); i++) {
        CUBBY_TRY(visit_conversation(self, cubby_key_at(conversations, i), visit, error));
    }
    return 0;
}

static int count_message(pass *self, const cubby_value *row, const cubby_value *message,
                         bool is_theirs, cubby_error *error) {
    (void)row, (void)message, (void)error;
    self->messages += is_theirs;
    return 0;
}

int forget_part_count(const forget_plan *plan, int64_t *messages, cubby_error *error) {
    pass self = {plan};
    CUBBY_TRY(visit_all(&self, count_message, error));
    *messages = self.messages;
    return 0;
}

/* Runs `sql` for a row that has its `message` or `value` replaced. */
static int change_row(pass *self, const char *sql, const cubby_value *row, const cubby_value *kept,
                      cubby_error *error) {
    cubby_value *parameters = cubby_value_copy(row);
    cubby_object_set_take(parameters, "kept", kept ? cubby_json_string(kept) : NULL);
    cubby_object_set_text_take(self->changed, cubby_get_text(row, "conversation"),
                               cubby_bool(true));
    return database_run_take(self->plan->database, sql, parameters, NULL, error);
}

static int delete_theirs(pass *self, const cubby_value *row, const cubby_value *message,
                         bool is_theirs, cubby_error *error) {
    if (!is_theirs) {
        return 0;
    }
    redaction_add(&self->redaction, cubby_get_string(row, "event_id", ""), message);
    return change_row(self, "DELETE FROM history WHERE conversation = :conversation AND seq = :seq",
                      row, NULL, error);
}

static int redact_others(pass *self, const cubby_value *row, const cubby_value *message,
                         bool is_theirs, cubby_error *error) {
    (void)is_theirs;
    CUBBY_AUTO_VALUE cubby_value *kept = redact(&self->redaction, message);
    return cubby_value_equals(kept, message)
               ? 0
               : change_row(self,
                            "UPDATE history SET message = :kept"
                            " WHERE conversation = :conversation AND seq = :seq",
                            row, kept, error);
}

/* A summary cannot be taken apart. The agent makes a new one from the history that is left. */
static int redact_state_row(pass *self, const cubby_value *row, bool has_changed,
                            cubby_error *error) {
    cubby_text key = cubby_get_text(row, "key");
    if (has_changed && cubby_text_starts_with(key, SUMMARY_KEY)) {
        return change_row(self, "DELETE FROM state WHERE owner = :owner AND key = :key", row, NULL,
                          error);
    }
    if (!cubby_text_starts_with(key, OUR_AGENTS_KEY)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *value = NULL;
    CUBBY_TRY(cubby_json_parse(cubby_get_text(row, "value"), &value, error));
    CUBBY_AUTO_VALUE cubby_value *kept = redact(&self->redaction, value);
    return cubby_value_equals(kept, value)
               ? 0
               : change_row(self,
                            "UPDATE state SET value = :kept WHERE owner = :owner AND key = :key",
                            row, kept, error);
}

static int redact_state(pass *self, cubby_error *error) {
    const cubby_value *owners = self->plan->shared_owners;
    for (size_t i = 0; i < cubby_count(owners); i++) {
        const char *conversation = cubby_as_string(cubby_at(owners, i), NULL);
        bool has_changed = conversation && cubby_get(self->changed, conversation);
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        CUBBY_TRY(database_run_take(self->plan->database, "SELECT * FROM state WHERE owner = ?",
                                    CUBBY_ARRAY_OF(cubby_string_text(cubby_key_at(owners, i))),
                                    &rows, error));
        for (size_t at = 0; at < cubby_count(rows); at++) {
            CUBBY_TRY(redact_state_row(self, cubby_at(rows, at), has_changed, error));
        }
    }
    return 0;
}

int forget_part_erase(const forget_plan *plan, cubby_error *error) {
    CUBBY_CLEANUP(pass_clear)
    pass self = {plan, redaction_init(plan->target.sender), cubby_object()};
    CUBBY_TRY(visit_all(&self, delete_theirs, error));
    CUBBY_TRY(cubby_value_failed(self.redaction.events) ? cubby_fail_memory(error) : 0);
    CUBBY_TRY(visit_all(&self, redact_others, error));
    return redact_state(&self, error);
}
