/* Waiting for the host, with the deadline, the cancel polls and the heartbeat. */
#include "plugin/link.h"

#include <assert.h>
#include <cubby/log.h>

#define ENDING_MARGIN_MS 5000
#define POLL_EVERY_MS 500
#define POLL_AT_LEAST_EVERY_MS 5000
#define POLL_REST_FACTOR 4
#define FRESH_POLL_MS 1000
#define HEARTBEAT_MS 60000

static int64_t earlier(int64_t one, int64_t other) {
    return one < other ? one : other;
}

void link_init(struct link *link, cubby_run *run, int64_t timeout_s) {
    int64_t now = cubby_now_ms();
    *link = (struct link){run, cubby_run_context(run), cubby_run_wait(run)};
    if (link->wait.deadline_ms >= now + timeout_s * 1000 - ENDING_MARGIN_MS) {
        link->timeout_s = timeout_s;
    }
    link->next_poll_ms = cubby_host_offers(run, "run_get") ? now + POLL_EVERY_MS : CUBBY_NEVER;
    if (link->wait.deadline_ms == CUBBY_NEVER) {
        link->heartbeat_ms = now + HEARTBEAT_MS;
    } else {
        link->heartbeat_ms = CUBBY_NEVER;
        link->wait.deadline_ms -=
            timeout_s > 0 ? earlier(ENDING_MARGIN_MS, timeout_s * 100) : ENDING_MARGIN_MS;
    }
    if (timeout_s > 0) {
        link->wait = cubby_wait_within(link->wait, timeout_s * 1000);
    }
}

void link_clear(struct link *link) {
    for (size_t i = 0; i < LINK_POLLS; i++) {
        cubby_request_clear(&link->polls[i]);
    }
}

int link_check_stop(struct link *link, cubby_error *error) {
    link->cancelled |= cubby_cancel_is_set(link->wait.cancel);
    if (link->cancelled) {
        return cubby_fail(error, CUBBY_CANCELLED, "the run was cancelled");
    }
    if (cubby_now_ms() < link->wait.deadline_ms) {
        return 0;
    }
    if (link->timeout_s == 0) {
        return cubby_fail(error, CUBBY_TIMED_OUT, "the run reached the host's time limit");
    }
    return cubby_fail(error, CUBBY_TIMED_OUT,
                      "the run reached its time limit (the setting `timeout` is %lld s)",
                      (long long)link->timeout_s);
}

/* A host goes on working on a call that we give up, so a poll is never abandoned early, and the
 * next one waits for its reply. Gives NULL if too many are unanswered. */
static cubby_request *poll_send(struct link *link) {
    link->next_poll_ms = cubby_now_ms() + POLL_AT_LEAST_EVERY_MS;
    for (size_t i = 0; i < LINK_POLLS; i++) {
        cubby_request *poll = &link->polls[i];
        if (!poll->action) {
            *poll = cubby_request_run_status(cubby_run_id(link->run));
            cubby_request_send(poll, link->run, cubby_wait_within(link->wait, FRESH_POLL_MS));
            return poll;
        }
    }
    return NULL;
}

/* Takes a poll's reply if it comes within `wait_ms`. The slower the host, the longer it rests. */
static void poll_finish(struct link *link, cubby_request *poll, int64_t wait_ms) {
    CUBBY_AUTO_VALUE cubby_value *state = NULL;
    int status = cubby_request_finish(poll, cubby_wait_within(link->wait, wait_ms), &state, NULL);
    int64_t now = cubby_now_ms();
    int64_t took_ms = poll->call ? now - (poll->deadline_ms - poll->timeout_ms) : 0;
    link->polls_fail = status < 0 || took_ms > FRESH_POLL_MS;
    if (status == CUBBY_TIMED_OUT && poll->call && now < poll->deadline_ms) {
        return;
    }
    link->cancelled |= cubby_value_type(cubby_get(state, "cancel_requested_at")) != CUBBY_NULL ||
                       cubby_text_equals(cubby_get_text(state, "status"), "cancelled");
    int64_t rest_ms = earlier(POLL_REST_FACTOR * took_ms, POLL_AT_LEAST_EVERY_MS);
    link->next_poll_ms = now + (rest_ms > POLL_EVERY_MS ? rest_ms : POLL_EVERY_MS);
    cubby_request_clear(poll);
}

static void do_what_is_due(struct link *link) {
    int64_t now = cubby_now_ms();
    if (now >= link->next_poll_ms) {
        poll_send(link);
    }
    if (now >= link->heartbeat_ms && link_may_emit(link)) {
        link_emit_take(link, "processor.log",
                       CUBBY_OBJECT_OF({"text", cubby_string("Still working.")},
                                       {"level", cubby_string("info")}),
                       NULL);
    }
}

/* The position of a request that has a reply, was never sent or is overdue; or `count`. */
static size_t first_ready(cubby_request *const *requests, size_t count, cubby_wait wait) {
    cubby_call *calls[LINK_POLLS + LINK_MAX_CALLS] = {0};
    size_t due = count;
    for (size_t i = 0; i < count; i++) {
        if (!requests[i]) {
            continue;
        }
        if (!requests[i]->call) {
            return i;
        }
        calls[i] = requests[i]->call;
        if (requests[i]->deadline_ms < wait.deadline_ms) {
            wait.deadline_ms = requests[i]->deadline_ms;
            due = i;
        }
    }
    size_t ready = 0;
    int status = cubby_call_wait_any(calls, count, wait, &ready, NULL);
    if (status >= 0) {
        return ready;
    }
    return status == CUBBY_TIMED_OUT ? due : count;
}

int link_wait(struct link *link, cubby_request *const *requests, size_t count, int64_t until_ms,
              size_t *index, cubby_error *error) {
    assert(count <= LINK_MAX_CALLS);
    /* The polls come first, so that a busy stream cannot starve them. */
    cubby_request *all[LINK_POLLS + LINK_MAX_CALLS];
    for (size_t i = 0; i < count; i++) {
        all[LINK_POLLS + i] = requests[i];
    }
    for (;;) {
        CUBBY_TRY(link_check_stop(link, error));
        if (cubby_now_ms() >= until_ms) {
            return 0;
        }
        do_what_is_due(link);
        for (size_t i = 0; i < LINK_POLLS; i++) {
            all[i] = link->polls[i].action ? &link->polls[i] : NULL;
        }
        cubby_wait wait = link->wait;
        wait.deadline_ms = earlier(earlier(wait.deadline_ms, until_ms),
                                   earlier(link->next_poll_ms, link->heartbeat_ms));
        size_t ready = first_ready(all, LINK_POLLS + count, wait);
        if (ready < LINK_POLLS) {
            poll_finish(link, all[ready], 0);
        } else if (ready < LINK_POLLS + count) {
            *index = ready - LINK_POLLS;
            return 1;
        }
    }
}

int link_check_fresh(struct link *link, cubby_error *error) {
    if (link->next_poll_ms != CUBBY_NEVER && link_check_stop(link, NULL) == 0) {
        cubby_request *poll = poll_send(link);
        poll_finish(link, poll ? poll : &link->polls[0], FRESH_POLL_MS);
    }
    return link_check_stop(link, error);
}

int link_check_for_files(struct link *link, cubby_error *error) {
    return link->polls_fail ? link_check_stop(link, error) : link_check_fresh(link, error);
}

bool link_may_emit(struct link *link) {
    if (link->files_wait) {
        link_check_for_files(link, NULL);
    }
    return !link->cancelled;
}

void link_send(struct link *link, cubby_request *request) {
    if (link_check_stop(link, &request->unsent) == 0) {
        cubby_request_send(request, link->run, link->wait);
    }
}

int link_finish(struct link *link, cubby_request *request, cubby_value **result,
                cubby_error *error) {
    size_t index = 0;
    CUBBY_TRY(link_wait(link, &request, 1, CUBBY_NEVER, &index, error));
    return cubby_request_finish(request, link->wait, result, error);
}

int link_call(struct link *link, cubby_request *request, cubby_value **result, cubby_error *error) {
    link_send(link, request);
    return link_finish(link, request, result, error);
}

/* Half of the time until the host's deadline stays for the ending. */
static cubby_wait past_stop(const struct link *link, int64_t patience_ms) {
    int64_t half_left_ms = cubby_wait_left_ms(cubby_run_wait(link->run)) / 2;
    return (cubby_wait){cubby_now_ms() + earlier(patience_ms, half_left_ms), link->wait.cancel};
}

int link_call_patiently(struct link *link, cubby_request *request, int64_t patience_ms,
                        cubby_value **result, cubby_error *error) {
    cubby_wait wait = link_check_stop(link, NULL) < 0 ? past_stop(link, patience_ms) : link->wait;
    cubby_request_send(request, link->run, wait);
    size_t index = 0;
    if (link_wait(link, &request, 1, CUBBY_NEVER, &index, NULL) < 0) {
        wait = past_stop(link, patience_ms);
    }
    return cubby_request_finish(request, wait, result, error);
}

cubby_text link_refusal(const cubby_request *request, const cubby_error *error) {
    cubby_text whole = cubby_text_of(NULL);
    if (request->call) {
        whole = cubby_get_text(cubby_call_failure(request->call), "message");
    }
    return whole.size > 0 ? whole : cubby_text_of(error->message);
}

int link_call_each(struct link *link, const cubby_value *subjects, link_builder *build,
                   const void *state, cubby_value **outcomes, cubby_error *error) {
    cubby_request window[LINK_MAX_CALLS];
    size_t count = cubby_count(subjects), sent = 0;
    *outcomes = cubby_array();
    for (size_t done = 0; done < count; done++) {
        for (; sent < count && sent < done + LINK_MAX_CALLS; sent++) {
            window[sent % LINK_MAX_CALLS] = build(cubby_at(subjects, sent), state);
            link_send(link, &window[sent % LINK_MAX_CALLS]);
        }
        cubby_request *request = &window[done % LINK_MAX_CALLS];
        cubby_value *result = NULL;
        cubby_error failure = {0};
        cubby_array_push_take(*outcomes,
                              link_finish(link, request, &result, &failure) < 0
                                  ? CUBBY_OBJECT_OF({"error", cubby_string(failure.message)})
                                  : CUBBY_OBJECT_OF({"result", result}));
        cubby_request_clear(request);
    }
    return link_check_stop(link, error);
}

void link_emit_take(struct link *link, const char *type, cubby_value *data, cubby_value *usage) {
    cubby_error error = {0};
    if (cubby_run_emit(link->run, type, data, usage, &error) < 0) {
        cubby_log(link->cancelled ? CUBBY_LOG_DEBUG : CUBBY_LOG_WARNING,
                  "run %s: the event %s was not sent: %s", cubby_run_id(link->run), type,
                  error.message);
    }
    if (link->heartbeat_ms != CUBBY_NEVER) {
        link->heartbeat_ms = cubby_now_ms() + HEARTBEAT_MS;
    }
    cubby_value_free(data);
    cubby_value_free(usage);
}
