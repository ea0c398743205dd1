/* What a chat and its model are told of a job's end. Only `output` and `command` are not the host's
 * own words, so they go into the quotation. */
#include "tools/host/calls/job.h"

#define MAX_STREAM_BYTES 2000

static const char GO_ON[] = "Finish what they asked for: check the result, export any files that "
                            "they should get, and tell them how it went.";
static const char MEND[] =
    "Tell them what happened. Run it again only if you can remove the cause.";
static const char LEAVE[] = "Tell them so, and what it left in the box. Do not start it again "
                            "unless they ask.";

static cubby_value *ending_take(cubby_value *how, const char *advice, cubby_value *output) {
    return CUBBY_OBJECT_OF({"how", how}, {"advice", cubby_string(advice)}, {"output", output});
}

static cubby_value *output_of(const cubby_value *result, const cubby_value *secrets) {
    static const char *const parts[][2] = {{"error", "Error"},
                                           {"notice", "Notice"},
                                           {"stdout", "Last output"},
                                           {"content", "Last output"},
                                           {"stderr", "Last error output"}};
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < CUBBY_COUNT(parts); i++) {
        CUBBY_AUTO_VALUE cubby_value *masked =
            scope_mask(secrets, cubby_get_text(result, parts[i][0]));
        cubby_text whole = cubby_text_trim(cubby_as_text(masked));
        if (whole.size > 0) {
            cubby_buffer_printf(&text, "\n%s:\n", parts[i][1]);
            cubby_buffer_append_utf8(&text, cubby_text_tail_bytes(whole, MAX_STREAM_BYTES));
        }
    }
    cubby_buffer_append_string(&text, text.size ? "" : "\nIt printed nothing.");
    return cubby_string_take(&text);
}

cubby_value *job_ending(const job *self) {
    const cubby_value *observation = self->observation, *result = cubby_get(observation, "result");
    cubby_value *output = output_of(result, self->secrets);
    cubby_text limit = cubby_get_text(result, "limit");
    bool ok = cubby_get_bool(result, "ok", false);
    if (observation_check(observation, NULL) < 0) {
        return ending_take(cubby_string("was cut off, because its box stopped or could not run it"),
                           LEAVE, output);
    }
    if (cubby_text_equals(cubby_get_text(result, "status"), "timed_out")) {
        return ending_take(cubby_string("was killed at its time limit"), LEAVE, output);
    }
    if (!ok && limit.size > 0) {
        return ending_take(cubby_string(cubby_text_equals(limit, "memory")
                                            ? "was killed, because its box ran out of memory"
                                            : "failed at one of its box's limits"),
                           MEND, output);
    }
    const cubby_value *code = cubby_get(result, "exit_code");
    return ending_take(
        cubby_value_is(code, CUBBY_INT)
            ? cubby_string_printf("ended with exit status %lld", (long long)cubby_as_int(code, 0))
            : cubby_string(ok ? "has ended" : "has failed"),
        ok ? GO_ON : MEND, output);
}

cubby_value *job_ending_by_restart(void) {
    return ending_take(cubby_string("was cut off, because Cubby was stopped while it ran"), LEAVE,
                       cubby_string("\nIts output is lost."));
}

cubby_value *job_ending_by_limit(void) {
    return ending_take(cubby_string("was ended with my answer, because no more jobs may run here"),
                       LEAVE, cubby_string(""));
}

cubby_value *job_report(const cubby_value *facts) {
    const cubby_value *ending = cubby_get(facts, "ending");
    const char *how = cubby_get_string(ending, "how", "has ended");
    long long number = cubby_get_int(facts, "number", 0);
    return CUBBY_OBJECT_OF(
        {"summary", cubby_string_printf("Job %lld (%s) %s.", number,
                                        cubby_get_string(facts, "label", ""), how)},
        {"reason", cubby_string_printf("Job %lld, a command that you left running, %s. %s", number,
                                       how, cubby_get_string(ending, "advice", ""))},
        {"text", cubby_string_printf("Command:\n%s%s", cubby_get_string(facts, "command", ""),
                                     cubby_get_string(ending, "output", ""))});
}
