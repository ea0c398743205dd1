/* A turn's course: it starts the run, reads its events until it ends, and makes its outcome. */
#include "sdk/runner/manifest.h"
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"
#include "tools/host/store/conversation.h"
#include "tools/host/turn/spending.h"

#include <cubby/log.h>
#include <cubby/run.h>

#define SILENCE_TIMEOUT_MS 300000
#define CANCEL_GRACE_MS 5000
#define CHAT_WAIT_MINUTES 30
#define CHAT_RETRY_MS 50

static int64_t cancel_requested_at(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    return turn->cancel_requested_at;
}

static int64_t run_deadline_ms(const host_turn *turn) {
    const double year_ms = 365 * 86400e3;
    double at = cubby_as_float(cubby_get_path(turn->context, "runtime.deadline_at"), 0);
    double left_ms = at * 1000 - (double)cubby_epoch_ms();
    return at <= 0 || left_ms > year_ms ? CUBBY_NEVER : cubby_now_ms() + (int64_t)left_ms;
}

static bool is_asking_model(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    for (const host_call *call = turn->calls; call; call = call->next_of_turn) {
        if (cubby_text_starts_with(cubby_text_of(host_call_action(call)), "invoke_llm")) {
            return true;
        }
    }
    return false;
}

/* Gives 1 with an event, or 0 at the stream's end. A cancel brings the deadline near, once. */
static int next_event(host_turn *turn, rpc_call *stream, cubby_wait *wait, cubby_value **event,
                      cubby_error *error) {
    bool endless = wait->deadline_ms == CUBBY_NEVER;
    cubby_wait next = endless ? cubby_wait_within(*wait, SILENCE_TIMEOUT_MS) : *wait;
    int code =
        cubby_wait_check(next, "run_runner", error) ?: cubby_call_next(stream, next, event, error);
    /* A plugin is not silent while it waits for a slow model. */
    while (code == CUBBY_TIMED_OUT && endless && is_asking_model(turn)) {
        code = cubby_call_next(stream, cubby_wait_within(*wait, SILENCE_TIMEOUT_MS), event, error);
    }
    if (code == CUBBY_CANCELLED && wait->cancel == turn->stopping) {
        *wait =
            cubby_wait_within((cubby_wait){wait->deadline_ms, turn->abandoned}, CANCEL_GRACE_MS);
        code = cubby_call_next(stream, *wait, event, error);
    }
    if (code == CUBBY_TIMED_OUT) {
        cubby_log(CUBBY_LOG_WARNING, "the run %s did not end %s, and is given up", turn->id,
                  wait->cancel == turn->stopping ? "in its time" : "when it was asked to");
    }
    return code;
}

/* An export that is under way counts. */
static bool has_unsent_files(host_turn *turn) {
    if (pthread_mutex_trylock(&turn->files_lock) != 0) {
        return true;
    }
    bool unsent = cubby_count(turn->exported) > cubby_count(turn->sent);
    pthread_mutex_unlock(&turn->files_lock);
    return unsent;
}

static int read_events(host_turn *turn, cubby_error *error) {
    cubby_wait wait = {run_deadline_ms(turn), turn->stopping};
    CUBBY_AUTO_VALUE cubby_value *request =
        CUBBY_OBJECT_OF({"runner_name", cubby_string(MANIFEST_RUNNER_NAME)},
                        {"context", cubby_value_ref(turn->context)});
    CUBBY_AUTO_CALL rpc_call *stream = NULL;
    CUBBY_TRY(rpc_call_start(turn->link.rpc, "run_runner", request, NULL, wait, &stream, error));
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *event = NULL;
        int code = next_event(turn, stream, &wait, &event, error);
        if (code == 0) {
            event_stream_end(turn);
        }
        if (code <= 0) {
            return code;
        }
        /* As in LangBot, a cancelled run gets one more event; but here it may first send its files.
         * Asked before the event is handled, so that a cancel which it prompts gets an answer. */
        bool cancelled = cancel_requested_at(turn) != 0;
        code = event_handle(turn, event, error);
        if (code != 0 || (cancelled && (!turn_is_pipeline(turn) || !has_unsent_files(turn)))) {
            return code < 0 ? code : 0;
        }
    }
}

static void set_live(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    turn->next_live = turn->host->live_turns;
    turn->host->live_turns = turn;
}

/* Takes the run's authority away, ends its calls, and waits for them. */
static void set_ended(host_turn *turn) {
    host *host = turn->host;
    CUBBY_LOCK(&host->lock);
    turn->ended = true;
    for (host_turn **slot = &host->live_turns; *slot; slot = &(*slot)->next_live) {
        if (*slot == turn) {
            *slot = turn->next_live;
            break;
        }
    }
    for (host_call *call = turn->calls; call; call = call->next_of_turn) {
        cubby_cancel_set(call->cancel);
    }
    while (turn->calls) {
        pthread_cond_wait(&turn->changed, &host->lock);
    }
}

/* By trying, since nothing could cancel a wait for the lock. */
static int claim_chat(host_turn *turn, cubby_wait wait, cubby_error *error) {
    wait = cubby_wait_within(wait, (int64_t)CHAT_WAIT_MINUTES * 60000);
    for (bool told = false;; told = true) {
        int code =
            claim_take(turn->host->folder_fd, turn->chat->launcher, &turn->chat_claim, error);
        if (code != CUBBY_BUSY) {
            return code;
        }
        if (!told) {
            host_observe_take(turn->host, turn, "waiting", cubby_object());
        }
        code = cubby_wait_sleep(wait, CHAT_RETRY_MS, "the chat", error);
        if (code == CUBBY_TIMED_OUT) {
            return cubby_fail(error, CUBBY_BUSY,
                              "the message was not sent: another command has had this chat for %d "
                              "minutes; end that one, or choose another --chat",
                              CHAT_WAIT_MINUTES);
        }
        CUBBY_TRY(code);
    }
}

static int run_turn(host_turn *turn, cubby_error *error) {
    host *host = turn->host;
    cubby_wait wait = {CUBBY_NEVER, turn->stopping};
    CUBBY_TRY(cubby_wait_check(wait, "the turn", error));
    CUBBY_TRY(turn->is_queued ? claim_chat(turn, wait, error) : 0);
    CUBBY_TRY(spending_admit(turn, error));
    CUBBY_TRY(claim_take(host->folder_fd, turn->id, &turn->run_claim, error));
    CUBBY_TRY(port_acquire(host->port, wait, &turn->link, error));
    CUBBY_TRY(
        conversation_current(host->database, turn->chat->launcher, &turn->conversation_id, error));
    turn->conversation = cubby_as_string(turn->conversation_id, "");
    CUBBY_TRY(context_build(turn, wait, &turn->context, error));
    CUBBY_TRY(turn_record_start(turn, error));
    host_observe_take(host, turn, "context", cubby_value_ref(turn->context));
    set_live(turn);
    int code = read_events(turn, error);
    set_ended(turn);
    if (code < 0 || cancel_requested_at(turn) != 0) {
        jobs_cancel(&host->jobs, turn->id);
    }
    return code;
}

static cubby_value *describe_failure(const cubby_error *error) {
    bool late = error->code == CUBBY_TIMED_OUT;
    const char *code = late                             ? "runner.timeout"
                       : error->code == CUBBY_CANCELLED ? "cancelled"
                                                        : "runner.error";
    return CUBBY_OBJECT_OF(
        {"code", cubby_string(code)},
        {"message", cubby_string_printf("%s%s", late ? "Runner timed out: " : "", error->message)},
        {"retryable", cubby_bool(late)});
}

static cubby_value *make_outcome(host_turn *turn) {
    bool cancelled = cancel_requested_at(turn) != 0 && !turn->finish_reason;
    const char *status = cancelled                              ? "cancelled"
                         : turn->refusal.code && !turn->context ? "refused"
                         : turn->failure                        ? "failed"
                                                                : "completed";
    size_t said = cubby_count(turn->messages);
    return CUBBY_OBJECT_OF(
        {"run_id", cubby_string(turn->id)}, {"status", cubby_string(status)},
        {"text", cubby_value_ref(cubby_at(turn->messages, said - 1))},
        {"messages", cubby_value_ref(turn->messages)}, {"files", cubby_value_ref(turn->deliveries)},
        {"finish_reason", cubby_value_ref(turn->finish_reason)},
        {"usage", cubby_value_ref(turn->usage)}, {"error", cubby_value_ref(turn->failure)});
}

void turn_run(host_turn *turn) {
    cubby_error error;
    if (run_turn(turn, &error) < 0) {
        if (cancel_requested_at(turn) != 0) {
            cubby_fail(&error, CUBBY_CANCELLED, "the run was cancelled");
        } else if (error.code == CUBBY_DISCONNECTED) {
            cubby_error_prefix(&error, "the run broke off");
        }
        turn->failure = describe_failure(&error);
    }
    set_ended(turn);
    port_release(&turn->link);
    cubby_value *outcome = make_outcome(turn);
    turn_record_end(turn, outcome);
    host_observe_take(turn->host, turn, "outcome", cubby_value_ref(outcome));

    CUBBY_LOCK(&turn->host->lock);
    turn->outcome = outcome;
    pthread_cond_broadcast(&turn->changed);
}
