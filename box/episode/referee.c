/* The referee's workspace has a copy of the environment, and a folder for each program's run. */
#include "box/episode/referee.h"

#include "box/tree/walk.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>

#define ENVIRONMENT_COPY "environment"
#define MAX_OUTPUT_BYTES ((size_t)256 << 10)
#define LOGGED_BYTES 1500

static int folder_renew(const referee *self, const char *name, cubby_wait wait, int *fd,
                        cubby_error *error) {
    CUBBY_TRY(tree_remove(self->own.files_fd, name, wait, error));
    identity user;
    engine_box_user(self->pool->engine, &user.uid, &user.gid);
    AUTO_IDENTITY identity before = identity_assume(user.uid, user.gid);
    if (mkdirat(self->own.files_fd, name, 0755) < 0 ||
        (*fd = openat(self->own.files_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) <
            0) {
        return cubby_fail_errno(error, "cannot make a folder for the %s", name);
    }
    return 0;
}

int referee_open(referee *self, episode_pool *pool, const environment *environment,
                 const char *task, int64_t seed, cubby_wait wait, cubby_error *error) {
    *self =
        (referee){pool, environment, EPISODE_POOL_BOX_INIT,
                  CUBBY_OBJECT_OF({"CUBBY_TASK", cubby_string(task)},
                                  {"CUBBY_SEED", cubby_string_printf("%lld", (long long)seed)})};
    CUBBY_TRY(episode_pool_box_open(pool, environment, "referee", &self->own, error));
    CUBBY_AUTO_CLOSE int copy_fd = -1;
    CUBBY_TRY(folder_renew(self, ENVIRONMENT_COPY, wait, &copy_fd, error));
    return episode_pool_clone(pool, environment->folder_fd, copy_fd, wait, error) < 0
               ? cubby_error_prefix(error, "%s", environment->path)
               : 0;
}

void referee_clear(referee *self) {
    episode_pool_box_clear(&self->own);
    cubby_value_clear(&self->variables);
}

static const char *file_of(const program_run *run) {
    return cubby_get_text(run->referee->environment->manifest, run->role).data;
}

int program_start(program_run *run, const referee *referee, const char *role, cubby_wait wait,
                  cubby_error *error) {
    *run = (program_run){referee, role, .folder_fd = -1};
    CUBBY_TRY(folder_renew(referee, role, wait, &run->folder_fd, error));
    CUBBY_AUTO_VALUE cubby_value *workdir = cubby_string_printf("/workspace/%s", role);
    CUBBY_AUTO_VALUE cubby_value *path =
        cubby_string_printf("/workspace/" ENVIRONMENT_COPY "/%s", file_of(run));
    process_spec spec = {.argv = (const char *const[]){cubby_as_text(path).data, NULL},
                         .workdir = cubby_as_text(workdir).data,
                         .env = referee->variables,
                         .open_stdin = strcmp(role, "grader") == 0,
                         .tail_bytes = MAX_OUTPUT_BYTES};
    return process_start(referee->own.box, &spec, wait, &run->process, error) < 0
               ? cubby_error_prefix(error, "cannot start the %s, %s", role, file_of(run))
               : 0;
}

int program_fail(const program_run *run, cubby_error *error, const char *format, ...) {
    CUBBY_AUTO_BUFFER cubby_buffer what = cubby_buffer_init(sizeof error->message);
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&what, format, arguments);
    va_end(arguments);

    uint64_t written = process_inspect(run->process).written[PROCESS_STDERR];
    uint64_t offset = written > LOGGED_BYTES ? written - LOGGED_BYTES : 0;
    CUBBY_AUTO_BUFFER cubby_buffer said = cubby_buffer_init(LOGGED_BYTES);
    process_read(run->process, PROCESS_STDERR, &offset, LOGGED_BYTES, &said);
    cubby_log(CUBBY_LOG_WARNING, "%s/%s %s%s%s", run->referee->environment->path, file_of(run),
              cubby_buffer_text(&what).data, said.size > 0 ? "; it said: " : "",
              cubby_buffer_text(&said).data);
    return cubby_fail(error, CUBBY_REMOTE, "the %s, %s, %s", run->role, file_of(run),
                      cubby_buffer_text(&what).data);
}

/* Tells the program's own deadline from the caller's. */
static int wait_failed(const program_run *run, cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(wait, run->role, error));
    return program_fail(run, error, "did not answer within %lld s",
                        (long long)(run->referee->environment->program_ms / 1000));
}

static int ended_badly(const program_run *run, const process_status *status, cubby_error *error) {
    return program_fail(run, error, "ended with status %d%s%s", status->exit_code,
                        status->notice[0] ? ": " : "", status->notice);
}

static int printed_too_much(const program_run *run, cubby_error *error) {
    return program_fail(run, error, "printed more than %zu KiB", MAX_OUTPUT_BYTES >> 10);
}

int program_await_line(program_run *run, cubby_wait wait, cubby_error *error) {
    cubby_wait own = cubby_wait_within(wait, run->referee->environment->program_ms);
    CUBBY_AUTO_BUFFER cubby_buffer piece = cubby_buffer_init(MAX_OUTPUT_BYTES);
    for (;;) {
        process_status status = process_inspect(run->process);
        cubby_buffer_truncate(&piece, 0);
        process_read(run->process, PROCESS_STDOUT, &run->offset, MAX_OUTPUT_BYTES, &piece);
        const char *end = piece.size > 0 ? memchr(piece.data, '\n', piece.size) : NULL;
        if (end) {
            run->offset -= (size_t)(piece.data + piece.size - end - 1);
            return 0;
        }
        if (run->offset > MAX_OUTPUT_BYTES) {
            return printed_too_much(run, error);
        }
        if (status.end != PROCESS_RUNNING) {
            return status.end == PROCESS_EXITED && status.exit_code == 0
                       ? program_fail(run, error, "ended before it printed a line")
                       : ended_badly(run, &status, error);
        }
        uint64_t seen[2] = {run->offset, status.written[PROCESS_STDERR]};
        if (cubby_wait_left_ms(own) == 0 || process_poll(run->process, seen, own, NULL) < 0) {
            return wait_failed(run, wait, error);
        }
    }
}

int program_finish(program_run *run, cubby_wait wait, cubby_value **output, cubby_error *error) {
    cubby_wait own = cubby_wait_within(wait, run->referee->environment->program_ms);
    if (process_wait(run->process, own, NULL) < 0) {
        return wait_failed(run, wait, error);
    }
    process_status status = process_inspect(run->process);
    if (status.end != PROCESS_EXITED || status.exit_code != 0) {
        return ended_badly(run, &status, error);
    }
    if (status.written[PROCESS_STDOUT] > MAX_OUTPUT_BYTES) {
        return printed_too_much(run, error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_OUTPUT_BYTES);
    process_read(run->process, PROCESS_STDOUT, &run->offset, MAX_OUTPUT_BYTES, &text);
    *output = cubby_string_take(&text);
    return 0;
}

void program_run_clear(program_run *run) {
    if (run->process) {
        process_kill(run->process);
    }
    process_clear(&run->process);
    cubby_fd_clear(&run->folder_fd);
}
