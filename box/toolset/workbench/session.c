/* Taking turns at a lasting program, and starting it when it is not there. */
#include "box/toolset/workbench/session.h"

#include "box/proxy/proxy.h"
#include "box/toolset/common/tool.h"
#include "box/toolset/workbench/variables.h"

#include <poll.h>
#include <sys/socket.h>

#define MAX_NOTICE_BYTES 8192
#define MESSENGER_WAIT_MS 5000

/* The sixth field after a process's name is its terminal's foreground group, or -1. */
#define READ_STATUS "read -r s </proc/$p/stat || exit; set -- ${s##*) }; "
#define AIM_AT_GROUP "test $6 -gt 1 && p=$6; p=-$p; "

void *session_make(box *box) {
    session *self = malloc(sizeof *self);
    if (self != NULL) {
        *self = (session){.channels = {-1, -1},
                          .notices = cubby_buffer_init(MAX_NOTICE_BYTES),
                          .box = box,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .left = PTHREAD_COND_INITIALIZER};
    }
    return self;
}

static void session_reset(session *self) {
    for (size_t i = 0; i < SESSION_CHANNELS; i++) {
        cubby_fd_clear(&self->channels[i]);
    }
    cubby_value_clear(&self->environment);
    cubby_value_clear(&self->state);
    self->offset = self->request = 0;
    self->running = false;
    CUBBY_LOCK(&self->mutex);
    cubby_value_clear(&self->directory);
    process_clear(&self->process);
}

void session_free(void *part) {
    session *self = part;
    session_reset(self);
    cubby_buffer_clear(&self->notices);
    free(self);
}

void session_notice(session *self, const char *format, ...) {
    cubby_buffer_append_string(&self->notices, self->notices.size > 0 ? " " : "");
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&self->notices, format, arguments);
    va_end(arguments);
}

static bool is_alive(const session *self) {
    return self->process != NULL && process_inspect(self->process).end == PROCESS_RUNNING;
}

static bool send_messenger_take(session *self, cubby_value *given) {
    CUBBY_AUTO_VALUE cubby_value *script = given;
    box_lend_cpu(self->box);
    process_spec spec = {.script = cubby_as_text(script), .label = "interrupt", .unseen = true};
    cubby_wait wait = cubby_wait_for(MESSENGER_WAIT_MS);
    AUTO_PROCESS process *messenger = NULL;
    return process_start(self->box, &spec, wait, &messenger, NULL) == 0 &&
           process_wait(messenger, wait, NULL) == 0 && process_inspect(messenger).exit_code == 0;
}

/* Orphans go to the program's parent, so each pass finds the next generation there. */
void session_kill_newcomers(session *self) {
    static const char script[] = READ_STATUS
        "k=$2; n=0; while more=; [ $((n += 1)) -le 50 ]; do for f in /proc/[0-9]*/stat; do "
        "read -r s <$f || continue; q=${s%% *}; set -- ${s##*) }; "
        "case $2 in $p|$k) [ $q != $p ] && [ $1 != Z ] && [ ${20} -ge $t ] && kill -9 $q && more=1;"
        " esac; done; [ \"$more\" ] || break; sleep 0.01; done";
    if (is_alive(self)) {
        send_messenger_take(self, cubby_string_printf("p=%d t=%lld; %s",
                                                      process_inspect(self->process).pid,
                                                      (long long)self->began_ticks, script));
    }
}

void session_signal(session *self, int signal, session_target target) {
    static const char *const aims[] = {
        [SESSION_PROGRAM] = "",
        [SESSION_FOREGROUND] = READ_STATUS AIM_AT_GROUP,
        [SESSION_JOB] = READ_STATUS "test $6 = $p && exit; " AIM_AT_GROUP,
    };
    if (!is_alive(self)) {
        return;
    }
    bool raised = send_messenger_take(
        self, cubby_string_printf("p=%d; %skill -%d $p || :", process_inspect(self->process).pid,
                                  aims[target], signal));
    /* The engine's way needs no room in the box, but does not tell when it is done. */
    if (!raised && target != SESSION_PROGRAM) {
        process_signal(self->process, signal, NULL);
    }
}

static int session_start(session *self, box *box, const session_kind *kind, cubby_wait wait,
                         cubby_error *error) {
    session_reset(self);
    int far[SESSION_CHANNELS] = {-1, -1};
    int result = 0;
    for (size_t i = 0; i < SESSION_CHANNELS && result == 0; i++) {
        int pair[2] = {-1, -1};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
            result = cubby_fail_errno(error, "cannot start the %s", kind->name);
        }
        self->channels[i] = pair[0];
        far[i] = pair[1];
    }
    process_spec spec = *kind->spec;
    self->runs_commands = spec.terminal || spec.starts_jobs;
    spec.fds = far;
    spec.fd_count = SESSION_CHANNELS;
    spec.background = true;
    spec.label = kind->name;
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    process *started = NULL;
    result = result < 0 ? result : process_start(box, &spec, wait, &started, error);
    for (size_t i = 0; i < SESSION_CHANNELS; i++) {
        cubby_fd_clear(&far[i]);
    }
    CUBBY_TRY(result);
    self->environment = cubby_value_ref(cubby_get_path(description, "spec.env"));
    self->offline = proxy_policy_is_off(cubby_get_path(description, "spec.network"));
    pthread_mutex_lock(&self->mutex);
    self->process = started;
    pthread_mutex_unlock(&self->mutex);

    /* Kept with the box, so that the loss is also reported after the engine has restarted. */
    CUBBY_AUTO_VALUE cubby_value *key = cubby_string_printf("had_%s", kind->name);
    if (cubby_get(cubby_get(description, "spec"), cubby_as_text(key).data) != NULL) {
        session_notice(self,
                       "This is a new %s. The last one ended, and %s are lost; files are kept.",
                       kind->name, kind->holds);
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *mark =
        CUBBY_OBJECT_OF({cubby_as_text(key).data, cubby_bool(true)});
    box_update(box, mark, NULL); /* Failing costs only that notice. */
    return 0;
}

/* The channel of a program that has just died closes before the engine hears of its end. */
static bool has_hung_up(const session *self) {
    struct pollfd channel = {self->channels[SESSION_CHANNELS - 1], 0, 0};
    return poll(&channel, 1, 0) > 0;
}

/* A program learns of the proxy only from the variables that it starts with. */
static void warn_if_cut_off(session *self, const session_kind *kind) {
    CUBBY_AUTO_VALUE cubby_value *description = self->offline ? box_describe(self->box) : NULL;
    if (!proxy_policy_is_off(cubby_get_path(description, "spec.network"))) {
        self->offline = false;
        session_notice(self,
                       "This %s started before the box had a network, and cannot use it. A new one "
                       "can: end this one, or stop the box.",
                       kind->name);
    }
}

static int take_turn(session *self, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&self->mutex);
    while (self->entered) {
        CUBBY_TRY(cubby_wait_cond(wait, &self->left, &self->mutex, "an earlier call", error));
    }
    self->entered = true;
    return 0;
}

int session_enter(box *box, const session_kind *kind, cubby_text command, cubby_wait wait,
                  session **entered, cubby_error *error) {
    session *self = box_part(box, &kind->part);
    if (self == NULL) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(take_turn(self, wait, error));
    AUTO_SESSION session *held = self;
    self->fresh = !is_alive(self) || has_hung_up(self);
    if (!self->fresh && !self->running && process_lacks_room_needlessly(self->process, box, wait)) {
        process_kill(self->process);
        self->fresh = true;
    }
    if (self->fresh) {
        CUBBY_TRY(session_start(self, box, kind, wait, error));
    }
    warn_if_cut_off(self, kind);
    process_use_begin(self->process, command);
    self->in_use = true;
    *entered = CUBBY_MOVE(held);
    return 0;
}

cubby_value *session_finish(session *self, const session_kind *kind) {
    process_status status = process_use_end(self->process);
    self->in_use = false;
    self->limit = tool_lost_work(&status) ? status.limit : NULL;
    if (status.notice[0] != '\0') {
        bool has_stop = cubby_text_ends_with(cubby_text_of(status.notice), ".");
        session_notice(self, "%s%s", status.notice, has_stop ? "" : ".");
    }
    if (status.end != PROCESS_RUNNING) {
        session_notice(self, "The %s ended, and %s are lost. The next call starts a new one.",
                       kind->name, kind->holds);
    }
    return self->notices.size == 0 ? NULL : cubby_string_text(cubby_buffer_text(&self->notices));
}

void session_leave(session **slot) {
    session *self = CUBBY_MOVE(*slot);
    if (self == NULL) {
        return;
    }
    if (self->in_use) {
        process_use_end(self->process);
        self->in_use = false;
    }
    cubby_buffer_clear(&self->notices);
    CUBBY_LOCK(&self->mutex);
    self->entered = false;
    pthread_cond_broadcast(&self->left);
}

cubby_value *session_new_variables(session *self, box *box) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    const cubby_value *wanted = cubby_get_path(description, "spec.env");
    cubby_value *changed = variables_difference(self->environment, wanted);
    cubby_value_free(self->environment);
    self->environment = cubby_value_ref(wanted);
    return changed;
}

void session_set_directory(session *self, cubby_text directory) {
    if (cubby_text_starts_with(directory, "/") && !cubby_text_has_nul(directory) &&
        directory.size < 4096) {
        CUBBY_LOCK(&self->mutex);
        cubby_value_free(self->directory);
        self->directory = cubby_string_text(directory);
    }
}

bool session_is_running(box *box, const session_kind *kind) {
    session *self = box_part(box, &kind->part);
    if (self == NULL) {
        return false;
    }
    CUBBY_LOCK(&self->mutex);
    return is_alive(self);
}

cubby_value *session_directory(box *box, const session_kind *kind) {
    session *self = box_part(box, &kind->part);
    if (self != NULL) {
        CUBBY_LOCK(&self->mutex);
        if (self->directory != NULL && is_alive(self)) {
            return cubby_value_ref(self->directory);
        }
    }
    return cubby_string("/workspace");
}
