/* /usage. */
#include "tools/bot/commands.h"
#include "tools/host/internal.h"
#include "tools/host/store/conversation.h"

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

static int append_usage(const slash_call *call, const char *heading, const char *conversation,
                        int64_t max_turns, cubby_error *error) {
    token_use use;
    int64_t turns = 0;
    CUBBY_TRY(token_use_sum(call->host->database, call->launcher, conversation, max_turns, &use,
                            &turns, error));
    cubby_buffer_printf(call->out, "%s: ", heading);
    if (max_turns != 1) {
        append_count(call->out, turns, "turn");
        cubby_buffer_append_string(call->out, ", ");
    }
    append_count(call->out, use.calls, "model call");
    append_tokens(call->out, use.input, "input token", use.cached, "cached");
    append_tokens(call->out, use.output, "output token", use.reasoning, "for reasoning");
    if (use.unreported_calls > 0) {
        cubby_buffer_append_string(call->out, "; the server gave no figures for ");
        append_count(call->out, use.unreported_calls, "call");
    }
    cubby_buffer_append_string(call->out, "\n");
    return 0;
}

int slash_usage(const slash_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *current = NULL;
    CUBBY_TRY(conversation_current(call->host->database, call->launcher, &current, error));
    CUBBY_TRY(append_usage(call, "Last turn", NULL, 1, error));
    CUBBY_TRY(append_usage(call, "This conversation", cubby_as_string(current, ""), -1, error));
    return append_usage(call, "This chat in all", NULL, -1, error);
}
