/* A turn: one thread starts the run, reads its events until it ends, and makes its outcome. */
#include "sdk/runner/manifest.h"
#include "tools/host/attachment.h"
#include "tools/host/internal.h"
#include "tools/host/store/claim.h"
#include "tools/host/store/conversation.h"
#include "tools/host/turn/words.h"

#include <cubby/log.h>
#include <cubby/run.h>
#include <string.h>

#define MAX_STEERING_ITEMS 100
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

int turn_record_input(host_turn *turn, const cubby_value *item, cubby_error *error) {
    const cubby_value *event = cubby_get(item, "event");
    if (!cubby_text_equals(cubby_get_text(event, "event_type"), "message.received")) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"role", cubby_string("user")},
                        {"actor_id", cubby_value_ref(cubby_get_path(item, "actor.actor_id"))},
                        {"content", cubby_value_ref(cubby_get_path(item, "input.contents"))});
    return history_add(turn->host->database, turn->conversation,
                       cubby_get_string(event, "event_id", NULL), message, error);
}

/* Without this, a later turn's model would not know what was attached, or where it is. */
static void record_imports(host_turn *turn) {
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(turn);
    const cubby_value *imported = cubby_get(facts, "attachments");
    CUBBY_AUTO_VALUE cubby_value *paths = cubby_array();
    for (size_t i = 0; i < cubby_count(imported); i++) {
        cubby_array_push_take(paths, cubby_value_ref(cubby_get(cubby_at(imported, i), "path")));
    }
    CUBBY_AUTO_BUFFER cubby_buffer note = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&note,
                               "Files attached to this message, by their paths in the box: ");
    const char *event_id = cubby_as_string(cubby_get_path(turn->context, "event.event_id"), NULL);
    cubby_error error;
    if (cubby_count(paths) > 0 &&
        (cubby_json_write(&note, paths, &error) < 0 ||
         history_annotate(turn->host->database, turn->conversation, event_id,
                          cubby_buffer_text(&note), &error) < 0)) {
        cubby_log(CUBBY_LOG_WARNING, "the attachments are not in the history: %s", error.message);
    }
}

/* By trying, since nothing could cancel a wait for the lock. */
static int claim_chat(host_turn *turn, cubby_wait wait, cubby_error *error) {
    wait = cubby_wait_within(wait, (int64_t)CHAT_WAIT_MINUTES * 60000);
    for (bool told = false;; told = true) {
        int code = claim_take(turn->host->folder_fd, turn->launcher, &turn->chat_claim, error);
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
    CUBBY_TRY(turn->may_overlap ? 0 : claim_chat(turn, wait, error));
    CUBBY_TRY(claim_take(host->folder_fd, turn->id, &turn->run_claim, error));
    CUBBY_TRY(port_acquire(host->port, wait, &turn->link, error));
    CUBBY_TRY(conversation_current(host->database, turn->launcher, &turn->conversation_id, error));
    turn->conversation = cubby_as_string(turn->conversation_id, "");
    CUBBY_TRY(context_build(turn, wait, &turn->context, error));
    CUBBY_TRY(turn_record_input(turn, turn->context, error));
    host_observe_take(host, turn, "context", cubby_value_ref(turn->context));
    set_live(turn);
    int code = read_events(turn, error);
    set_ended(turn);
    if (code < 0 || cancel_requested_at(turn) != 0) {
        jobs_cancel(&host->jobs, turn->id);
    }
    record_imports(turn);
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
    const char *status = cancelled ? "cancelled" : turn->failure ? "failed" : "completed";
    size_t said = cubby_count(turn->messages);
    return CUBBY_OBJECT_OF(
        {"run_id", cubby_string(turn->id)}, {"status", cubby_string(status)},
        {"text", cubby_value_ref(cubby_at(turn->messages, said - 1))},
        {"messages", cubby_value_ref(turn->messages)}, {"files", cubby_value_ref(turn->deliveries)},
        {"finish_reason", cubby_value_ref(turn->finish_reason)},
        {"usage", cubby_value_ref(turn->usage)}, {"error", cubby_value_ref(turn->failure)});
}

static void record_turn(host_turn *turn, const cubby_value *outcome) {
    const char *box_id = cubby_as_string(turn->box_id, "");
    turn_record record = {turn->id,
                          turn->launcher,
                          turn->conversation,
                          turn->sender,
                          cubby_get_string(outcome, "status", ""),
                          cubby_get_string(turn->acquired, box_id, NULL),
                          turn->tokens};
    cubby_error error;
    if (turn->context && token_use_store(turn->host->database, &record, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "the turn's tokens are not stored: %s", error.message);
    }
}

static void *turn_thread(void *user) {
    host_turn *turn = user;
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
    record_turn(turn, outcome);
    host_observe_take(turn->host, turn, "outcome", cubby_value_ref(outcome));

    CUBBY_LOCK(&turn->host->lock);
    turn->outcome = outcome;
    pthread_cond_broadcast(&turn->changed);
    return NULL;
}

static void destroy_turn(host_turn *turn) {
    cubby_value *owned[] = {
        turn->strings,    turn->attachments,   turn->config,   turn->variables,
        turn->overlay,    turn->context,       turn->usage,    turn->last_delta,
        turn->failure,    turn->finish_reason, turn->steering, turn->acquired,
        turn->box_id,     turn->imported,      turn->messages, turn->outcome,
        turn->deliveries, turn->exported,      turn->sent,     turn->conversation_id};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
    cubby_fd_clear(&turn->run_claim);
    cubby_fd_clear(&turn->chat_claim);
    cubby_cancel_free(turn->stopping);
    cubby_cancel_free(turn->abandoned);
    free(turn);
}

static void copy_message(host_turn *turn, const host_message *message) {
    turn->launcher_type = message->group ? "group" : "person";
    turn->strings = CUBBY_OBJECT_OF(
        {"chat", cubby_string(message->chat)},
        {"launcher", cubby_string_printf("%s_%s", turn->launcher_type, message->chat)},
        {"box", cubby_string(message->box)});
    CUBBY_AUTO_VALUE cubby_value *words = words_of(message, message->chat);
    cubby_object_merge(turn->strings, words);
    turn->chat = cubby_get_string(turn->strings, "chat", NULL);
    turn->sender = cubby_get_string(turn->strings, "sender", NULL);
    turn->launcher = cubby_get_string(turn->strings, "launcher", NULL);
    turn->box = cubby_get_string(turn->strings, "box", NULL);
    turn->attachments = cubby_value_copy(message->attachments);
    turn->config = cubby_value_ref(message->config);
    turn->variables = cubby_value_ref(message->variables);
    turn->overlay = cubby_value_ref(message->overlay);
    turn->kind = message->kind;
    turn->may_overlap = message->may_overlap;
    turn->model = message->model;
    turn->user = message->user;
}

static int64_t next_query_id(host *host) {
    CUBBY_LOCK(&host->lock);
    return ++host->queries;
}

int host_turn_start(host *host, const host_message *message, host_turn **turn, cubby_error *error) {
    CUBBY_TRY(attachments_check(message->attachments, error));
    host_turn *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (host_turn){.host = host,
                        .query_id = next_query_id(host),
                        .run_claim = -1,
                        .chat_claim = -1,
                        .abandoned = cubby_cancel_new(NULL),
                        .changed = PTHREAD_COND_INITIALIZER,
                        .steering = cubby_array(),
                        .acquired = cubby_object(),
                        .imported = cubby_object(),
                        .messages = cubby_array(),
                        .deliveries = cubby_array(),
                        .files_lock = PTHREAD_MUTEX_INITIALIZER,
                        .exported = cubby_object(),
                        .sent = cubby_object()};
    made->stopping = cubby_cancel_new(made->abandoned);
    cubby_random_uuid(made->id);
    copy_message(made, message);
    int code = 0;
    if (!made->abandoned || !made->stopping || cubby_value_failed(made->strings)) {
        code = cubby_fail_memory(error);
    } else if ((errno = pthread_create(&made->thread, NULL, turn_thread, made)) != 0) {
        code = cubby_fail_errno(error, "cannot start a turn");
    }
    if (code < 0) {
        destroy_turn(made);
        return code;
    }
    *turn = made;
    return 0;
}

int host_turn_wait(host_turn *turn, cubby_wait wait, cubby_value **outcome, cubby_error *error) {
    host *host = turn->host;
    CUBBY_LOCK(&host->lock);
    while (!turn->outcome) {
        CUBBY_TRY(cubby_wait_cond(wait, &turn->changed, &host->lock, "the turn", error));
    }
    *outcome = cubby_value_ref(turn->outcome);
    return 0;
}

void host_turn_cancel(host_turn *turn) {
    pthread_mutex_lock(&turn->host->lock);
    if (!turn->cancel_requested_at && !turn->ended) {
        turn->cancel_requested_at = cubby_epoch_ms() / 1000;
    }
    pthread_mutex_unlock(&turn->host->lock);
    cubby_cancel_set(turn->stopping);
}

void host_turn_abandon(host_turn *turn) {
    cubby_cancel_set(turn->abandoned);
}

int host_turn_steer(host_turn *turn, cubby_text text, const cubby_value *attachments,
                    cubby_error *error) {
    host_message message = {.text = text, .attachments = attachments};
    return host_turn_steer_as(turn, &message, error);
}

int host_turn_steer_as(host_turn *turn, const host_message *message, cubby_error *error) {
    CUBBY_TRY(attachments_check(message->attachments, error));
    CUBBY_LOCK(&turn->host->lock);
    if (turn->ended) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the run has ended");
    }
    if (cubby_count(turn->steering) >= MAX_STEERING_ITEMS) {
        return cubby_fail(error, CUBBY_BUSY, "%d messages already wait for the run",
                          MAX_STEERING_ITEMS);
    }
    cubby_value *words = words_of(message, turn->sender);
    if (!message->sender && !message->sender_name) {
        cubby_object_set_take(words, "sender_name",
                              cubby_value_ref(cubby_get(turn->strings, "sender_name")));
    }
    cubby_object_set_take(words, "attachments", cubby_value_copy(message->attachments));
    cubby_array_push_take(turn->steering, words);
    return 0;
}

cubby_value *host_turn_unpulled(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *items = turn->steering;
    turn->steering = cubby_array();
    return items;
}

cubby_value *host_turn_facts(host_turn *turn) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *imported = cubby_array();
    for (size_t i = 0; i < cubby_count(turn->attachments); i++) {
        attachment_ref ref = attachment_ref_at(i);
        const cubby_value *item = cubby_get(turn->imported, ref.text);
        if (item) {
            cubby_array_push_take(imported, cubby_value_ref(item));
        }
    }
    const cubby_value *reuse_key = cubby_get(turn->acquired, cubby_as_string(turn->box_id, ""));
    return CUBBY_OBJECT_OF({"run_id", cubby_string(turn->id)},
                           {"outbox", cubby_string_printf(OUTBOX_FORMAT, turn->id)},
                           {"attachments", imported}, {"box_id", cubby_value_ref(turn->box_id)},
                           {"reuse_key", cubby_value_ref(reuse_key)});
}

void *host_turn_user(const host_turn *turn) {
    return turn->user;
}

void host_turn_free(host_turn *turn) {
    if (turn) {
        host_turn_abandon(turn);
        pthread_join(turn->thread, NULL);
        destroy_turn(turn);
    }
}
