/* From a process_spec to a SPAWN message, and from the keeper's answer to a running process. */
#include "box/engine/engine.h"
#include "box/engine/internal.h"
#include "box/init/child.h"
#include "box/init/init.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define MAX_EXTRA_FDS 4
#define MAX_INLINE_SCRIPT_BYTES 100000 /* The kernel takes 128 KiB in one argument. */
#define SCRIPT_FD 9
#define AUDITED_COMMAND_BYTES 2048
#define ATTEMPTS 3

_Static_assert(SCRIPT_FD < CHILD_FD_LIMIT, "the keeper must accept the script's descriptor");

typedef struct request {
    cubby_value *body, *numbers;
    int fds[3 + MAX_EXTRA_FDS + 1];
    size_t fd_count;
} request;

static void request_clear(request *request) {
    cubby_value_clear(&request->body);
    cubby_value_clear(&request->numbers);
    while (request->fd_count > 0) {
        cubby_fd_clear(&request->fds[--request->fd_count]);
    }
}

static void request_fd_take(request *request, int fd, int number) {
    request->fds[request->fd_count++] = fd;
    cubby_array_push_take(request->numbers, cubby_int(number));
}

static int spec_check(const process_spec *spec, cubby_error *error) {
    if ((spec->script.data != NULL) + (spec->argv != NULL) + spec->file_service != 1 ||
        (spec->argv && !spec->argv[0])) {
        return cubby_fail(error, CUBBY_INVALID, "a process needs one script or one program");
    }
    if (spec->script.size > CUBBY_MAX_MESSAGE_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the command is over the limit of 16 MiB");
    }
    if (spec->script.data && cubby_text_has_nul(spec->script)) {
        return cubby_fail(error, CUBBY_INVALID, "a command cannot hold a NUL byte");
    }
    if (spec->fd_count > MAX_EXTRA_FDS) {
        return cubby_fail(error, CUBBY_INVALID, "a process takes at most %d descriptors",
                          MAX_EXTRA_FDS);
    }
    return mounts_check(spec->mounts, spec->mount_count, error);
}

/* Bytes, since a string that is not UTF-8 would be mended on its way. */
static cubby_value *word(const char *text) {
    return cubby_bytes(text, strlen(text));
}

/* A long script goes in a file, whose first words close the descriptor that it came by. */
static int script_add(request *request, cubby_text script, cubby_value *argv, cubby_error *error) {
    if (script.size <= MAX_INLINE_SCRIPT_BYTES) {
        cubby_array_push_take(argv, cubby_bytes(script.data, script.size));
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer whole = cubby_buffer_init(script.size + 32);
    cubby_buffer_printf(&whole, "exec %d<&-; ", SCRIPT_FD);
    cubby_buffer_append_text(&whole, script);
    CUBBY_TRY(cubby_buffer_check(&whole, "the command", error));
    int file = -1;
    CUBBY_TRY(wire_file_of(cubby_buffer_text(&whole), &file, error));
    request_fd_take(request, file, SCRIPT_FD);
    cubby_array_push_take(argv, cubby_string_printf(". /proc/self/fd/%d", SCRIPT_FD));
    return 0;
}

static int argv_add(request *request, const process_spec *spec, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *argv = cubby_array();
    for (size_t i = 0; spec->argv && spec->argv[i]; i++) {
        cubby_array_push_take(argv, word(spec->argv[i]));
    }
    if (spec->script.data) {
        cubby_array_push_take(argv, word(spec->shell ? spec->shell : "/bin/sh"));
        cubby_array_push_take(argv, word("-c"));
        CUBBY_TRY(script_add(request, spec->script, argv, error));
        cubby_object_set_take(request->body, "prefer_bash",
                              cubby_bool(spec->prefer_bash && !spec->shell));
    }
    cubby_object_set_take(request->body, "argv", CUBBY_MOVE(argv));
    return 0;
}

static int pipe_add(request *request, const engine *engine, int number, int *ours,
                    cubby_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return cubby_fail_errno(error, "cannot make a pipe for the process");
    }
    bool is_input = number == STDIN_FILENO;
    *ours = ends[is_input];
    request_fd_take(request, ends[!is_input], number);
    fcntl(*ours, F_SETFL, O_NONBLOCK);
    if (engine->account.uid != engine->own_uid) {
        fchmod(*ours, 0666); /* Else the box's user could not open /dev/stdout. */
    }
    return 0;
}

static int streams_add(request *request, const process_spec *spec, process *process,
                       cubby_error *error) {
    for (size_t i = 0; i < spec->fd_count; i++) {
        int copy = fcntl(spec->fds[i], F_DUPFD_CLOEXEC, 0);
        if (copy < 0) {
            return cubby_fail_errno(error, "cannot pass a descriptor to the process");
        }
        request_fd_take(request, copy, STDERR_FILENO + 1 + (int)i);
    }
    if (spec->terminal) {
        cubby_object_set_take(
            request->body, "terminal",
            CUBBY_OBJECT_OF({"rows", cubby_int(spec->rows ? spec->rows : 24)},
                            {"columns", cubby_int(spec->columns ? spec->columns : 80)}));
        return 0;
    }
    const engine *engine = process->engine;
    if (spec->open_stdin) {
        CUBBY_TRY(pipe_add(request, engine, STDIN_FILENO, &process->stdin_fd, error));
    }
    CUBBY_TRY(pipe_add(request, engine, STDOUT_FILENO, &process->streams[0].fd, error));
    return pipe_add(request, engine, STDERR_FILENO, &process->streams[1].fd, error);
}

/* Those that follow from the box's size, its network and the service's time zone. */
static cubby_value *given_variables(const box *box, const sandbox *sandbox,
                                    const cubby_value *spec) {
    cubby_value *given = sizing_variables(box->size);
    CUBBY_AUTO_VALUE cubby_value *way_out =
        proxy_environment(box->engine->proxy, cubby_get(spec, "network"));
    cubby_object_merge(given, way_out);
    const etc_zone *zone = &box->engine->prerequisites.zone;
    bool on_image = cubby_get(spec, "image") != NULL;
    if (zone->name[0] && (zone->is_chosen || on_image)) {
        cubby_object_set_take(given, "TZ", cubby_string(zone->name));
    } else if (on_image) {
        cubby_object_set_take(given, "TZ", cubby_string(":" IMAGE_OUR_ETC "/localtime"));
    }
    if (sandbox->has_zones) {
        cubby_object_set_take(given, "TZDIR", cubby_string(IMAGE_ZONES));
    }
    return given;
}

static int request_fill(request *request, box *box, const sandbox *sandbox,
                        const process_spec *spec, process *process, cubby_error *error) {
    engine *engine = box->engine;
    pthread_mutex_lock(&engine->lock);
    CUBBY_AUTO_VALUE cubby_value *box_spec = cubby_value_ref(box->spec);
    process->id = ++engine->last_request_id;
    pthread_mutex_unlock(&engine->lock);

    cubby_value *variables = NULL;
    CUBBY_AUTO_VALUE cubby_value *given = given_variables(box, sandbox, box_spec);
    CUBBY_TRY(spec_environment(box_spec, given, spec, &variables, error));
    bool hard = cgroups_have(&engine->prerequisites.cgroups, CONTROLLER_PIDS);
    /* A keeper that is used again is still in its last command's folder. */
    CUBBY_AUTO_VALUE cubby_value *workdir =
        box_path_absolute(NULL, spec->workdir ? spec->workdir : "");
    request->numbers = cubby_array();
    request->body = CUBBY_OBJECT_OF(
        {"env", variables}, {"workdir", word(cubby_as_text(workdir).data)},
        {"make_workdir", cubby_bool(spec->make_workdir)},
        {"max_processes", hard ? NULL : cubby_int(box->limits.max_processes)},
        {"max_file_bytes", cubby_int(process->room.file_bytes)},
        {"max_writes", process->room.short_by ? cubby_int(process->room.writes) : NULL});
    CUBBY_TRY(argv_add(request, spec, error));
    CUBBY_TRY(streams_add(request, spec, process, error));
    cubby_object_set_take(request->body, "fds", CUBBY_MOVE(request->numbers));
    return 0;
}

/* Returns whether there were any. */
static bool leftovers_doom_locked(box *box) {
    bool found = false;
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (each->status.end != PROCESS_RUNNING) {
            process_doom_locked(each, PROCESS_KILLED);
            found = true;
        }
    }
    return found;
}

/* Ends what finished commands left behind, since no command could be run to do it. */
static int box_is_full(box *box, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    CUBBY_LOCK(&engine->lock);
    bool freed = false;
    while (leftovers_doom_locked(box)) {
        freed = true;
        CUBBY_TRY(cubby_wait_cond(wait, &engine->changed, &engine->lock, "making room", error));
    }
    box_note_limit_locked(box, LIMIT_PROCESSES);
    return cubby_fail(error, CUBBY_LIMIT, "%s%s", box->last_error,
                      freed ? "; what earlier commands left running has been ended, so try again"
                            : "");
}

static int refusal_explain(const process_spec *spec, const cubby_value *refusal,
                           cubby_error *error) {
    const char *step = cubby_get_string(refusal, "step", "");
    errno = (int)cubby_get_int(refusal, "errno", EIO);
    if (strcmp(step, "workdir") == 0) {
        return cubby_fail_errno(error, "cannot enter the working directory %s",
                                spec->workdir ? spec->workdir : BOX_WORKSPACE);
    }
    if (strcmp(step, "exec") == 0) {
        const char *shell = spec->shell ? spec->shell : "/bin/sh";
        return cubby_fail_errno(error, "cannot run %s", spec->argv ? spec->argv[0] : shell);
    }
    return cubby_fail_errno(error, "cannot start a process in the box");
}

static int terminal_adopt(process *process, wire_message *reply, cubby_error *error) {
    unsigned number;
    if (reply->fd_count != 1 || ioctl(reply->fds[0], TIOCGPTN, &number) < 0) {
        return cubby_fail(error, CUBBY_INVALID, "the box did not give a terminal");
    }
    process->streams[0].fd = cubby_fd_move(&reply->fds[0]);
    fcntl(process->streams[0].fd, F_SETFL, O_NONBLOCK);
    process->stdin_fd = fcntl(process->streams[0].fd, F_DUPFD_CLOEXEC, 0);
    return 0;
}

/* CUBBY_DISCONNECTED if nothing took the request, so that it is safe to try again. */
static int request_send(sandbox *sandbox, const request *request, process *process,
                        cubby_error *error) {
    pthread_mutex_lock(&sandbox->engine->lock);
    process->keeper.fd = cubby_fd_move(&sandbox->keeper_fd);
    process->denials = sandbox_denials_locked(sandbox, NULL);
    process->misses = sandbox_misses_locked(sandbox, NULL);
    pthread_mutex_unlock(&sandbox->engine->lock);
    if (process->keeper.fd >= 0) {
        int code = wire_send(process->keeper.fd, WIRE_SPAWN, process->id, request->body,
                             request->fds, request->fd_count, error);
        if (code != CUBBY_DISCONNECTED) {
            return code;
        }
        cubby_fd_clear(&process->keeper.fd);
    }
    int code = sandbox_ask(sandbox, WIRE_KEEPER, NULL, &process->keeper.fd, error);
    if (code == CUBBY_DISCONNECTED) {
        CUBBY_LOCK(&sandbox->engine->lock);
        sandbox_note_death_locked(sandbox);
    }
    CUBBY_TRY(code);
    code = wire_send(process->keeper.fd, WIRE_SPAWN, process->id, request->body, request->fds,
                     request->fd_count, error);
    return code == CUBBY_DISCONNECTED ? 0 : code; /* The init's refusal is waiting to be read. */
}

static int answer_await(box *box, const process_spec *spec, process *process, cubby_wait wait,
                        cubby_error *error) {
    AUTO_MESSAGE wire_message reply = {0};
    int code = reply_await(process->keeper.fd, wait, &reply, error);
    if (code == CUBBY_DISCONNECTED) {
        return 0; /* A command runs before its keeper answers, so it is lost, not refused. */
    }
    CUBBY_TRY(code);
    if (reply.kind == WIRE_FAILED) {
        return cubby_get_int(reply.body, "errno", 0) == EAGAIN
                   ? box_is_full(box, wait, error)
                   : refusal_explain(spec, reply.body, error);
    }
    if (reply.kind == WIRE_SWEPT) {
        process->swept = true;
        return cubby_get_bool(reply.body, "unread", false)
                   ? cubby_fail(error, CUBBY_DISCONNECTED, "the box killed the command's keeper")
                   : 0;
    }
    if (reply.kind != WIRE_STARTED || reply.id != process->id) {
        return cubby_fail(error, CUBBY_INVALID, "the box sent a malformed message");
    }
    process->status.pid = (int)cubby_get_int(reply.body, "pid", 0);
    process->keeper_pid = (pid_t)cubby_get_int(reply.body, "keeper", 0);
    return spec->terminal ? terminal_adopt(process, &reply, error) : 0;
}

static cubby_value *command_record(const process *process, cubby_text command,
                                   const char *purpose) {
    cubby_text shown = cubby_text_head_bytes(command, AUDITED_COMMAND_BYTES);
    return CUBBY_OBJECT_OF({"process", cubby_int(process->id)},
                           {"command", cubby_string_text(shown)},
                           {"purpose", purpose ? cubby_string(purpose) : NULL});
}

void command_audit(box *box, const process *process, const char *event, cubby_text command) {
    engine_audit_take(box, event, command_record(process, command, NULL));
}

static void start_audit(box *box, const process_spec *spec, const process *process) {
    if (!box->engine->settings.audit || spec->file_service) {
        return;
    }
    CUBBY_AUTO_BUFFER cubby_buffer command = cubby_buffer_init(WIRE_MAX_BODY_BYTES * 2);
    if (spec->label) {
        cubby_buffer_append_string(&command, spec->label);
    } else if (spec->argv) {
        for (size_t i = 0; spec->argv[i] && command.size < AUDITED_COMMAND_BYTES; i++) {
            cubby_buffer_printf(&command, "%s%s", i ? " " : "", spec->argv[i]);
        }
    }
    cubby_text shown = command.size ? cubby_buffer_text(&command) : spec->script;
    engine_audit_take(box, "process_started", command_record(process, shown, spec->purpose));
}

static int process_launch(box *box, sandbox *sandbox, const process_spec *spec, process *process,
                          cubby_wait wait, cubby_error *error) {
    process->room = box_disk_check(box, wait);
    {
        CUBBY_CLEANUP(request_clear) request request = {0};
        CUBBY_TRY(request_fill(&request, box, sandbox, spec, process, error));
        process->started_at_ms = cubby_now_ms();
        CUBBY_TRY(request_send(sandbox, &request, process, error));
    }
    start_audit(box, spec, process);
    CUBBY_TRY(answer_await(box, spec, process, wait, error));
    return process_attach(process, box, sandbox, spec->timeout_ms) ? 0 : cubby_fail_memory(error);
}

static int start_held(box *box, const process_spec *spec, cubby_wait wait, process **started,
                      cubby_error *error) {
    {
        CUBBY_LOCK(&box->engine->lock);
        if (box->process_count + box->holds >= INIT_MAX_KEEPERS) {
            return cubby_fail(error, CUBBY_BUSY, "the box is at its limit of %d commands at once",
                              INIT_MAX_KEEPERS - 1);
        }
    }
    AUTO_SANDBOX sandbox *own = NULL;
    if (spec->mount_count > 0) {
        CUBBY_TRY(sandbox_start(box, spec->mounts, spec->mount_count, wait, &own, error));
    }
    process *made = process_new(box->engine, spec);
    int code = made ? process_launch(box, own ? own : box->main, spec, made, wait, error)
                    : cubby_fail_memory(error);
    if (code == 0) {
        *started = made;
        return 0;
    }
    process_release(made); /* Closing its keeper's socket ends whatever did start. */
    if (own) {
        CUBBY_LOCK(&box->engine->lock);
        sandbox_kill_locked(own, "its command did not start");
    }
    return code;
}

int process_start(box *box, const process_spec *spec, cubby_wait wait, process **started,
                  cubby_error *error) {
    CUBBY_TRY(spec_check(spec, error));
    int code = CUBBY_DISCONNECTED;
    for (int attempt = 0; attempt < ATTEMPTS && code == CUBBY_DISCONNECTED; attempt++) {
        CUBBY_TRY(cubby_wait_check(wait, "starting the process", error));
        CUBBY_TRY(box_hold(box, wait, error));
        code = start_held(box, spec, wait, started, error);
        box_unhold(box);
    }
    return code;
}
