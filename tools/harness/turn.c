/* Each turn has a thread that sends its message and interrupts it. Judging waits for them all. */
#include "tools/harness/turn.h"

#include "tools/harness/fault.h"
#include "tools/harness/files.h"
#include "tools/harness/inspect.h"
#include "tools/harness/recorder.h"
#include "tools/host/setting.h"
#include "tools/model/placeholder.h"

#include <fcntl.h>

typedef struct turn {
    const stage *stage;
    const cubby_value *step;
    const char *chat;
    pthread_t thread;
    recorder recorder;
    host_turn *hosted;
    cubby_value *observed;
    cubby_error error; /* Its code is 0 while all is well. */
} turn;

static int make_attachments(const turn *self, const cubby_value *holder, const cubby_value *scope,
                            cubby_value *attachments, cubby_value *sent, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *attach = NULL;
    CUBBY_TRY(placeholders_fill(cubby_get(holder, "attach"), scope, &attach, error));
    return attachments_make(self->stage->options->path, attach, attachments, sent, error);
}

static cubby_value *all_faults(const turn *self) {
    const cubby_value *own = cubby_get(self->step, "faults");
    const cubby_value *shared = cubby_get(self->stage->scenario, "faults");
    cubby_value *faults = own ? cubby_value_copy(own) : cubby_array();
    for (size_t i = 0; i < cubby_count(shared); i++) {
        cubby_array_push_take(faults, cubby_value_ref(cubby_at(shared, i)));
    }
    return faults;
}

/* The turn's own over the scenario's, or NULL. */
static cubby_value *inherit(const turn *self, const char *key) {
    const cubby_value *shared = cubby_get(self->stage->scenario, key);
    const cubby_value *own = cubby_get(self->step, key);
    return own ? host_merge_deeply(shared, own) : shared ? cubby_value_ref(shared) : NULL;
}

static int send_message(turn *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self->stage);
    CUBBY_AUTO_VALUE cubby_value *attachments = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *sent = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    CUBBY_AUTO_VALUE cubby_value *faults = all_faults(self);
    CUBBY_AUTO_VALUE cubby_value *settings = inherit(self, "settings");
    CUBBY_AUTO_VALUE cubby_value *overlay = inherit(self, "context");
    CUBBY_TRY(settings_check_keys(self->stage->manifest, settings, error));
    CUBBY_TRY(placeholders_fill(cubby_get(self->step, "say"), scope, &text, error));
    CUBBY_TRY(make_attachments(self, self->step, scope, attachments, sent, error));
    cubby_object_set_take(scope, "sent", CUBBY_MOVE(sent));
    CUBBY_TRY(recorder_init(&self->recorder, cubby_get(self->step, "model"), faults, scope, error));
    CUBBY_TRY(cubby_wait_sleep(self->stage->options->wait, cubby_get_int(self->step, "start_ms", 0),
                               "the scenario", error));
    host_message message = {
        .chat = {.id = self->chat, .group = cubby_get_bool(self->step, "group", false)},
        .sender = cubby_get_string(self->step, "sender", NULL),
        .sender_name = cubby_get_string(self->step, "name", NULL),
        .text = cubby_as_text(text),
        .pieces = cubby_value_is(text, CUBBY_ARRAY) ? text : NULL,
        .attachments = attachments,
    };
    turn_settings wanted = {
        .kind = cubby_get_bool(self->step, "agent", false) ? HOST_AGENT_RUN : HOST_PIPELINE_RUN,
        .config = settings,
        .overlay = overlay,
        .model = &self->recorder.model,
        .user = &self->recorder,
    };
    return host_turn_start(self->stage->host, &message, &wanted, &self->hosted, error);
}

/* The box that this run has bound, else the chat's last. */
static const cubby_value *box_of(const turn *self, const cubby_value *scope) {
    return cubby_get_string(scope, "box_id", NULL) ? cubby_get(scope, "box_id")
                                                   : cubby_get(self->stage->boxes, self->chat);
}

static int run_meanwhile(turn *self, const cubby_value *command, const cubby_value *scope,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(inspect_run(self->stage, box_of(self, scope), command, &result, error));
    int64_t status = cubby_get_int(result, "exit_code", -1);
    return status == 0 ? 0
                       : cubby_fail(error, CUBBY_INVALID, "the command ended with %lld: %s",
                                    (long long)status, cubby_get_text(result, "stderr").data);
}

static int interrupt(turn *self, const cubby_value *plan, cubby_error *error) {
    cubby_wait wait = self->stage->options->wait;
    if (cubby_get(plan, "on")) {
        CUBBY_TRY(recorder_await(&self->recorder, cubby_get(plan, "on"), wait, error));
    }
    CUBBY_TRY(cubby_wait_sleep(wait, cubby_get_int(plan, "after_ms", 0), "the scenario", error));
    CUBBY_AUTO_VALUE cubby_value *scope = recorder_scope(&self->recorder, self->hosted);
    CUBBY_AUTO_VALUE cubby_value *filled = NULL;
    CUBBY_TRY(placeholders_fill(plan, scope, &filled, error));
    if (cubby_get(plan, "steer")) {
        CUBBY_AUTO_VALUE cubby_value *attachments = cubby_array();
        CUBBY_AUTO_VALUE cubby_value *sent = cubby_array();
        CUBBY_TRY(make_attachments(self, plan, scope, attachments, sent, error));
        const cubby_value *said = cubby_get(filled, "steer");
        host_message message = {.sender = cubby_get_string(plan, "sender", NULL),
                                .sender_name = cubby_get_string(plan, "name", NULL),
                                .text = cubby_as_text(said),
                                .pieces = cubby_value_is(said, CUBBY_ARRAY) ? said : NULL,
                                .attachments = attachments};
        return host_turn_steer(self->hosted, &message, error);
    }
    if (cubby_get(plan, "run")) {
        return run_meanwhile(self, cubby_get(filled, "run"), scope, error);
    }
    if (cubby_get_bool(plan, "cancel", false)) {
        host_turn_cancel(self->hosted);
    }
    return cubby_get_bool(plan, "stop_box", false)
               ? inspect_stop(self->stage, box_of(self, scope), error)
               : 0;
}

/* As they are on disk, whatever the host's records say. */
static cubby_value *delivered_files(const cubby_value *deliveries) {
    cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(deliveries); i++) {
        const cubby_value *delivery = cubby_at(deliveries, i);
        CUBBY_AUTO_VALUE cubby_value *found =
            file_observe(AT_FDCWD, cubby_get_string(delivery, "path", ""));
        cubby_value *file = CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(delivery, "name"))},
                                            {"type", cubby_value_ref(cubby_get(delivery, "type"))});
        cubby_object_merge(file, found);
        cubby_array_push_take(files, file);
    }
    return files;
}

static cubby_value *failure_of(const cubby_value *outcome) {
    const cubby_value *why = cubby_get(outcome, "error");
    if (cubby_text_equals(cubby_get_text(outcome, "status"), "completed")) {
        return cubby_null();
    }
    return CUBBY_OBJECT_OF({"code", cubby_string(cubby_get_string(
                                        why, "code", cubby_get_text(outcome, "status").data))},
                           {"error", cubby_value_ref(cubby_get(why, "message"))},
                           {"retryable", cubby_value_ref(cubby_get(why, "retryable"))});
}

static cubby_value *answer_of(const cubby_value *events, const cubby_value *outcome) {
    for (size_t i = 0; i < cubby_count(events); i++) {
        const cubby_value *content = cubby_get_path(cubby_at(events, i), "data.message.content");
        if (cubby_value_is(content, CUBBY_STRING)) {
            return cubby_value_ref(content);
        }
    }
    return cubby_value_ref(cubby_get(outcome, "text"));
}

static int play(turn *self, cubby_error *error) {
    int64_t start_ms = cubby_now_ms() + cubby_get_int(self->step, "start_ms", 0);
    CUBBY_TRY(send_message(self, error));
    const cubby_value *during = cubby_get(self->step, "during");
    for (size_t i = 0; i < cubby_count(during); i++) {
        if (interrupt(self, cubby_at(during, i), error) < 0) {
            return cubby_error_prefix(error, "during[%zu]", i);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(host_turn_wait(self->hosted, self->stage->options->wait, &outcome, error));
    cubby_value *observed = self->observed = host_turn_facts(self->hosted);
    cubby_object_set_take(observed, "duration_ms", cubby_int(cubby_now_ms() - start_ms));
    cubby_object_set_take(observed, "sent",
                          cubby_value_ref(cubby_get(self->recorder.scope, "sent")));
    cubby_object_set_take(observed, "failure", failure_of(outcome));
    cubby_object_set_take(observed, "said", cubby_value_ref(cubby_get(outcome, "messages")));
    cubby_object_set_take(observed, "files", delivered_files(cubby_get(outcome, "files")));
    /* Once freed, the run's calls have all ended, and their records with them. */
    host_turn_free(CUBBY_MOVE(self->hosted));
    CUBBY_TRY(recorder_report(&self->recorder, observed, error));
    cubby_object_set_take(observed, "answer", answer_of(cubby_get(observed, "events"), outcome));
    return 0;
}

static void *turn_thread(void *user) {
    turn *self = user;
    cubby_error error;
    if (play(self, &error) < 0) {
        self->error = error;
    }
    host_turn_free(CUBBY_MOVE(self->hosted));
    return NULL;
}

/* A failed host call is most often why a turn went another way. */
static void report_course(stage *self, recorder *recorded) {
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
    recorder_report(recorded, seen, NULL);
    const cubby_value *calls = cubby_get(seen, "calls");
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *call = cubby_at(calls, i);
        if (cubby_get(call, "error")) {
            cubby_buffer_printf(&self->report, "  note: %s failed: %s\n",
                                cubby_get_text(call, "action").data,
                                cubby_get_text(call, "error").data);
        }
    }
}

static int judge(stage *self, turn *played, cubby_error *error) {
    if (played->error.code < 0) {
        *error = played->error;
        return error->code;
    }
    const cubby_value *expect = cubby_get(played->step, "expect");
    CUBBY_AUTO_VALUE cubby_value *scope = stage_scope(self);
    CUBBY_AUTO_VALUE cubby_value *observed = cubby_value_copy(played->observed);
    cubby_object_merge(scope, observed);
    if (cubby_get(expect, "box")) {
        CUBBY_AUTO_VALUE cubby_value *paths = NULL;
        cubby_value *files = NULL;
        CUBBY_TRY(placeholders_fill(cubby_get(expect, "box"), scope, &paths, error));
        CUBBY_TRY(inspect_files(self, box_of(played, observed), paths, &files, error));
        cubby_object_set_take(observed, "box", files);
    }
    CUBBY_AUTO_VALUE cubby_value *pattern = CUBBY_OBJECT_OF(
        {"failure", cubby_null()}, {"files", cubby_array()}, {"dropped", cubby_array()});
    cubby_object_merge(pattern, expect);
    CUBBY_TRY(stage_expect(self, pattern, scope, observed, error));
    const cubby_value *applied = played->recorder.applied;
    for (size_t i = 0; i < cubby_count(applied); i++) {
        cubby_array_push_take(self->applied, cubby_value_ref(cubby_at(applied, i)));
    }
    return faults_check_applied(cubby_get(played->step, "faults"), applied, error);
}

static int judge_all(stage *self, turn *turns, size_t count, cubby_error *error) {
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(self->turns, cubby_value_ref(turns[i].observed));
        cubby_object_set_take(self->boxes, turns[i].chat,
                              cubby_value_ref(box_of(&turns[i], turns[i].observed)));
    }
    for (size_t i = 0; i < count; i++) {
        if (judge(self, &turns[i], error) < 0) {
            report_course(self, &turns[i].recorder);
            return count > 1 ? cubby_error_prefix(error, "together[%zu]", i) : error->code;
        }
    }
    return 0;
}

int turns_play(stage *self, const cubby_value *steps, cubby_error *error) {
    size_t count = cubby_count(steps);
    CUBBY_AUTO_FREE turn *turns = calloc(count + 1, sizeof *turns);
    size_t started = 0;
    for (; turns && started < count; started++) {
        const cubby_value *step = cubby_at(steps, started);
        turn *next = &turns[started];
        *next = (turn){self, step, cubby_get_string(step, "chat", STAGE_DEFAULT_CHAT)};
        if (pthread_create(&next->thread, NULL, turn_thread, next) != 0) {
            break;
        }
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(turns[i].thread, NULL);
    }
    int code = started == count ? judge_all(self, turns, count, error)
                                : cubby_fail(error, CUBBY_SYSTEM, "cannot start a turn's thread");
    for (size_t i = 0; i < started; i++) {
        recorder_clear(&turns[i].recorder);
        cubby_value_free(turns[i].observed);
    }
    return code;
}
