/* /usage. */
#include "tools/bot/commands.h"
#include "tools/bot/usage/budgets.h"
#include "tools/host/internal.h"
#include "tools/host/store/conversation.h"
#include "tools/host/store/token_use.h"

#include <inttypes.h>

static void append_count(cubby_buffer *out, int64_t count, const char *thing) {
    cubby_buffer_printf(out, "%" PRId64 " %s%s", count, thing, count == 1 ? "" : "s");
}

static void append_tokens(cubby_buffer *out, int64_t tokens, const char *kind, int64_t part,
                          const char *part_name) {
    cubby_buffer_append_string(out, ", ");
    append_count(out, tokens, kind);
    if (part > 0) {
        cubby_buffer_printf(out, " (%" PRId64 " %s)", part, part_name);
    }
}

static void append_usage(cubby_buffer *out, const char *heading, const token_use *use,
                         bool with_turns) {
    cubby_buffer_printf(out, "%s: ", heading);
    if (with_turns) {
        append_count(out, use->turns, "turn");
        cubby_buffer_append_string(out, ", ");
    }
    append_count(out, use->calls, "model call");
    append_tokens(out, use->input, "input token", use->cached, "cached");
    append_tokens(out, use->output, "output token", use->reasoning, "for reasoning");
    if (use->unreported_calls > 0) {
        cubby_buffer_append_string(out, "; the server gave no figures for ");
        append_count(out, use->unreported_calls, "call");
    }
    cubby_buffer_append_string(out, "\n");
}

int slash_usage(const slash_call *call, cubby_error *error) {
    database *tables = call->host->database;
    CUBBY_AUTO_VALUE cubby_value *current = NULL;
    token_use last, conversation, all;
    CUBBY_TRY(conversation_current(tables, call->launcher, &current, error));
    CUBBY_TRY(token_use_last(tables, call->launcher, &last, error));
    CUBBY_TRY(
        token_use_sum(tables, call->launcher, cubby_as_string(current, ""), &conversation, error));
    CUBBY_TRY(token_use_sum(tables, call->launcher, NULL, &all, error));
    append_usage(call->out, "Last turn", &last, false);
    append_usage(call->out, "This conversation", &conversation, true);
    append_usage(call->out, "This chat in all", &all, true);
    return budgets_append_today(call->host, call->message, call->out, error);
}
