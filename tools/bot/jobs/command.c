/* /jobs: the commands that a chat has left running. */
#include "system/display_name.h"
#include "tools/bot/commands.h"
#include "tools/host/internal.h"

#include <string.h>

static const char HOW_TO_STOP[] = "To end one, send /jobs stop NUMBER.";

bool slash_jobs_work(const host *host) {
    return host_has_jobs(host);
}

static void append_job(const slash_call *call, const cubby_value *job) {
    long long minutes = (cubby_epoch_ms() - cubby_get_int(job, "began_at_ms", 0)) / 60000;
    cubby_buffer_printf(call->out, "Job %lld (%s) has run for ",
                        (long long)cubby_get_int(job, "number", 0),
                        cubby_get_string(job, "label", ""));
    if (minutes < 1) {
        cubby_buffer_append_string(call->out, "less than a minute.");
    } else if (minutes < 60) {
        cubby_buffer_printf(call->out, "%lld min.", minutes);
    } else {
        cubby_buffer_printf(call->out, "%lld h %lld min.", minutes / 60, minutes % 60);
    }
    if (call->message->chat.group) {
        const char *sender = cubby_get_string(job, "sender", "");
        CUBBY_AUTO_VALUE cubby_value *name =
            display_name_clean(cubby_text_of(cubby_get_string(job, "sender_name", NULL) ?: sender));
        cubby_buffer_printf(call->out, " It is for %s.",
                            strcmp(sender, host_message_sender(call->message)) == 0
                                ? "you"
                                : cubby_as_string(name, ""));
    }
    cubby_buffer_append_string(call->out, "\n");
}

static int stop_one(const slash_call *call, job_choice choice, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = host_jobs_list(call->host, &choice);
    const cubby_value *job = cubby_at(found, 0);
    if (!job) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "no job %lld is running here",
                          (long long)choice.number);
    }
    choice.sender = cubby_get_string(job, "sender", "");
    if (strcmp(choice.sender, host_message_sender(call->message)) != 0 &&
        !host_is_from_admin(call->host, call->message)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "another member began that job. Only they or an admin can stop it");
    }
    host_jobs_stop(call->host, &choice);
    cubby_buffer_printf(call->out, "I ended job %lld (%s). What it wrote is still in the box.",
                        (long long)choice.number, cubby_get_string(job, "label", ""));
    return 0;
}

/* As 2, #2, or with the wide digits of a Chinese or Japanese keyboard. 0 if it is no number. */
static int64_t number_of(cubby_text text) {
    int64_t number = 0;
    for (bool is_first = true; text.size > 0; is_first = false) {
        uint32_t point = cubby_text_next(&text), digit = point - (point >= 0xFF10 ? 0xFF10 : '0');
        if (digit <= 9 && number < INT32_MAX) {
            number = 10 * number + digit;
        } else if (!is_first || point != '#') {
            return 0;
        }
    }
    return number;
}

int slash_jobs(const slash_call *call, cubby_error *error) {
    job_choice choice = {call->message->chat.account, call->message->chat.id};
    CUBBY_AUTO_VALUE cubby_value *running = host_jobs_list(call->host, &choice);
    cubby_text typed = cubby_text_of(call->argument), rest = {0};
    if (slash_matches(typed, "stop", true, &rest) || slash_matches(typed, "cancel", true, &rest)) {
        bool means_only_one = rest.size == 0 && cubby_count(running) == 1;
        choice.number =
            means_only_one ? cubby_get_int(cubby_at(running, 0), "number", 0) : number_of(rest);
    }
    if (choice.number > 0) {
        return stop_one(call, choice, error);
    }
    if (typed.size > 0 && cubby_count(running) > 0) {
        cubby_buffer_append_string(call->out, "Nothing was stopped.\n");
    }
    for (size_t i = 0; i < cubby_count(running); i++) {
        append_job(call, cubby_at(running, i));
    }
    cubby_buffer_append_string(call->out,
                               cubby_count(running) > 0 ? HOW_TO_STOP : "No job is running here.");
    return 0;
}
