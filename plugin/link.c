/* Waiting for the host, with the deadline, the polls and the heartbeat. */
#include "plugin/link.h"

#include <assert.h>
#include <cubby/log.h>

#define ENDING_MARGIN_MS 5000
#define MAX_ENDING_MARGIN_MS 15000
#define POLL_EVERY_MS 500
#define POLL_AT_LEAST_EVERY_MS 5000
#define POLL_REST_FACTOR 4
#define FRESH_POLL_MS 1000
#define HEARTBEAT_MS 60000
#define LAST_PULL_MS 1000

/* The cancel polls, and the pull of messages. */
#define OWN_CALLS (LINK_POLLS + 1)

static int64_t earlier(int64_t one, int64_t other) {
    return one < other ? one : other;
}

/* A tenth of the run, but not less because the host allows less than the setting does. */
static int64_t ending_margin_ms(int64_t timeout_s, int64_t left_ms) {
    int64_t least_ms =
        timeout_s > 0 ? earlier(ENDING_MARGIN_MS, timeout_s * 100) : ENDING_MARGIN_MS;
    int64_t tenth_ms = earlier(MAX_ENDING_MARGIN_MS, left_ms / 10);
    return tenth_ms > least_ms ? tenth_ms : least_ms;
}

void link_init(struct link *link, cubby_run *run, const struct settings *settings) {
    int64_t now = cubby_now_ms(), timeout_s = settings->timeout_s;
    *link = (struct link){run, cubby_run_context(run), cubby_run_wait(run), .settings = settings};
    if (link->wait.deadline_ms >= now + timeout_s * 1000 - ENDING_MARGIN_MS) {
        link->timeout_s = timeout_s;
    }
    link->next_pull_ms = link->last_call_ms = CUBBY_NEVER;
    link->next_poll_ms = cubby_host_offers(run, "run_get") ? now + POLL_EVERY_MS : CUBBY_NEVER;
    if (link->wait.deadline_ms == CUBBY_NEVER) {
        link->heartbeat_ms = now + HEARTBEAT_MS;
    } else {
        link->heartbeat_ms = CUBBY_NEVER;
        int64_t margin_ms = ending_margin_ms(timeout_s, link->wait.deadline_ms - now);
        link->last_call_ms = link->wait.deadline_ms - margin_ms / 3;
        link->wait.deadline_ms -= margin_ms;
    }
    if (timeout_s > 0) {
        link->wait = cubby_wait_within(link->wait, timeout_s * 1000);
    }
}

void link_clear(struct link *link) {
    cubby_value_clear(&link->refusal);
    cubby_request_clear(&link->pull);
    for (size_t i = 0; i < LINK_POLLS; i++) {
        cubby_request_clear(&link->polls[i]);
    }
}

int link_check_stop(struct link *link, cubby_error *error) {
    link->cancelled |= cubby_cancel_is_set(link->wait.cancel);
    if (link->cancelled) {
        return cubby_fail(error, CUBBY_CANCELLED, "the run was cancelled");
    }
    if (link->stopped) {
        return cubby_fail(error, CUBBY_CANCELLED, "a user stopped the run");
    }
    if (link->refusal) {
        return cubby_fail(error, CUBBY_LIMIT, "the host allows this run no more model calls");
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

static int64_t since_sent_ms(const cubby_request *request) {
    return request->call ? cubby_now_ms() - (request->deadline_ms - request->timeout_ms) : 0;
}

/* The slower the host, the longer it rests. */
static int64_t after_rest_ms(int64_t took_ms) {
    int64_t rest_ms = earlier(POLL_REST_FACTOR * took_ms, POLL_AT_LEAST_EVERY_MS);
    return cubby_now_ms() + (rest_ms > POLL_EVERY_MS ? rest_ms : POLL_EVERY_MS);
}

/* Takes a poll's reply if it comes within `wait_ms`. */
static void poll_finish(struct link *link, cubby_request *poll, int64_t wait_ms) {
    CUBBY_AUTO_VALUE cubby_value *state = NULL;
    int status = cubby_request_finish(poll, cubby_wait_within(link->wait, wait_ms), &state, NULL);
    int64_t now = cubby_now_ms();
    int64_t took_ms = since_sent_ms(poll);
    link->polls_fail = status < 0 || took_ms > FRESH_POLL_MS;
    if (status == CUBBY_TIMED_OUT && poll->call && now < poll->deadline_ms) {
        return;
    }
    link->cancelled |= cubby_value_type(cubby_get(state, "cancel_requested_at")) != CUBBY_NULL ||
                       cubby_text_equals(cubby_get_text(state, "status"), "cancelled");
    link->next_poll_ms = after_rest_ms(took_ms);
    cubby_request_clear(poll);
}

/* A host forgets the messages that it hands over, so only the run's end abandons a pull. */
static void pull_send(struct link *link, cubby_wait wait) {
    link->next_pull_ms = CUBBY_NEVER;
    if (!link->pull.action) {
        link->pull = cubby_request_steering();
        cubby_request_send(&link->pull, link->run, wait);
    }
}

static void pull_finish(struct link *link, int64_t wait_ms) {
    CUBBY_AUTO_VALUE cubby_value *items = NULL;
    cubby_request_finish(&link->pull, (cubby_wait){cubby_now_ms() + wait_ms, link->wait.cancel},
                         &items, NULL);
    /* A host answers this from memory, and a user's stop waits for it. */
    link->next_pull_ms = after_rest_ms(since_sent_ms(&link->pull) / POLL_REST_FACTOR);
    cubby_request_clear(&link->pull);
    link->listener(link->user, items);
}

static void do_what_is_due(struct link *link) {
    int64_t now = cubby_now_ms();
    if (now >= link->next_pull_ms) {
        pull_send(link, link->wait);
    }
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
    cubby_call *calls[OWN_CALLS + LINK_MAX_CALLS] = {0};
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

/* Gives 0 at `until_ms`, or once `done` holds. */
static int wait_until(struct link *link, cubby_request *const *requests, size_t count,
                      int64_t until_ms, bool (*done)(const struct link *), size_t *index,
                      cubby_error *error) {
    assert(count <= LINK_MAX_CALLS);
    /* The polls come first, so that a busy stream cannot starve them. */
    cubby_request *all[OWN_CALLS + LINK_MAX_CALLS];
    for (size_t i = 0; i < count; i++) {
        all[OWN_CALLS + i] = requests[i];
    }
    for (;;) {
        CUBBY_TRY(link_check_stop(link, error));
        if (cubby_now_ms() >= until_ms || (done && done(link))) {
            return 0;
        }
        do_what_is_due(link);
        for (size_t i = 0; i < OWN_CALLS; i++) {
            cubby_request *own = i < LINK_POLLS ? &link->polls[i] : &link->pull;
            all[i] = own->action ? own : NULL;
        }
        cubby_wait wait = link->wait;
        wait.deadline_ms =
            earlier(earlier(wait.deadline_ms, until_ms),
                    earlier(earlier(link->next_poll_ms, link->next_pull_ms), link->heartbeat_ms));
        size_t ready = first_ready(all, OWN_CALLS + count, wait);
        if (ready < LINK_POLLS) {
            poll_finish(link, all[ready], 0);
        } else if (ready < OWN_CALLS) {
            pull_finish(link, 0);
        } else if (ready < OWN_CALLS + count) {
            *index = ready - OWN_CALLS;
            return 1;
        }
    }
}

int link_wait(struct link *link, cubby_request *const *requests, size_t count, int64_t until_ms,
              size_t *index, cubby_error *error) {
    return wait_until(link, requests, count, until_ms, NULL, index, error);
}

static bool has_news(const struct link *link) {
    return link->has_news;
}

int link_wait_or_hear(struct link *link, cubby_request *const *requests, size_t count,
                      int64_t until_ms, size_t *index, cubby_error *error) {
    return wait_until(link, requests, count, until_ms, has_news, index, error);
}

void link_listen(struct link *link, link_listener *listener, void *user) {
    if (cubby_host_offers(link->run, "steering_pull")) {
        link->listener = listener;
        link->user = user;
        link->next_pull_ms = after_rest_ms(0);
    }
}

static bool has_pulled(const struct link *link) {
    return !link->pull.action;
}

void link_pull(struct link *link) {
    /* One that is under way may have been answered before the latest message came. */
    if (link->listener && wait_until(link, NULL, 0, CUBBY_NEVER, has_pulled, NULL, NULL) == 0) {
        pull_send(link, link->wait);
        wait_until(link, NULL, 0, CUBBY_NEVER, has_pulled, NULL, NULL);
    }
}

void link_stop_listening(struct link *link, bool look) {
    if (link->listener && look) {
        pull_send(link, cubby_wait_for(LAST_PULL_MS));
    }
    if (link->pull.action) {
        pull_finish(link, earlier(LAST_PULL_MS, cubby_wait_left_ms(cubby_run_wait(link->run)) / 2));
    }
    link->listener = NULL;
    link->next_pull_ms = CUBBY_NEVER;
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

cubby_wait link_past_stop(const struct link *link, int64_t patience_ms) {
    int64_t half_left_ms = cubby_wait_left_ms(cubby_run_wait(link->run)) / 2;
    int64_t until_ms = cubby_now_ms() + earlier(patience_ms, half_left_ms);
    return (cubby_wait){earlier(until_ms, link->last_call_ms), link->wait.cancel};
}

int link_call_patiently(struct link *link, cubby_request *request, int64_t patience_ms,
                        cubby_value **result, cubby_error *error) {
    cubby_wait wait =
        link_check_stop(link, NULL) < 0 ? link_past_stop(link, patience_ms) : link->wait;
    cubby_request_send(request, link->run, wait);
    size_t index = 0;
    if (link_wait(link, &request, 1, CUBBY_NEVER, &index, NULL) < 0) {
        wait = link_past_stop(link, patience_ms);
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
