/* What callers do with a process. Only the engine's thread closes the descriptors that it watches,
 * and under the lock, so others may use them while they hold it. */
#include "box/engine/internal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define KILL_PATIENCE_MS 10000 /* Then the whole box goes. */
#define WRITE_RECHECK_MS 100
#define END_OF_INPUT "\x04"

void process_free(process *process) {
    for (int i = 0; i < 2; i++) {
        cubby_fd_clear(&process->streams[i].fd);
        output_clear(&process->outputs[i]);
    }
    cubby_fd_clear(&process->keeper.fd);
    cubby_fd_clear(&process->timer.fd);
    cubby_fd_clear(&process->stdin_fd);
    pthread_cond_destroy(&process->changed);
    free(process);
}

static void stream_resume_locked(process *process, process_stream stream) {
    if (process->streams[stream].fd >= 0 && !output_is_full(&process->outputs[stream])) {
        watch_listen(process->engine->loop, &process->streams[stream]);
    }
}

void process_release(process *process) {
    if (!process) {
        return;
    }
    {
        CUBBY_LOCK(&process->engine->lock);
        if (--process->references > 0) {
            return;
        }
        if (process->box) {
            /* Nobody can read or write any more, and it must not wait for them. */
            for (process_stream i = 0; i < 2; i++) {
                process->outputs[i].lossless = false;
                stream_resume_locked(process, i);
            }
            cubby_fd_clear(&process->stdin_fd);
            return;
        }
    }
    process_free(process);
}

void process_clear(process **process) {
    process_release(CUBBY_MOVE(*process));
}

static int input_closed(cubby_error *error) {
    return cubby_fail(error, CUBBY_DISCONNECTED, "the process's input is closed");
}

static bool is_running(process *process) {
    CUBBY_LOCK(&process->engine->lock);
    return process->status.end == PROCESS_RUNNING;
}

/* A child left behind may hold the pipe unread, so the process's end is checked for too. */
static int input_write(process *process, int fd, cubby_text bytes, cubby_wait wait,
                       cubby_error *error) {
    while (bytes.size > 0) {
        ssize_t count = write(fd, bytes.data, bytes.size);
        if (count > 0) {
            bytes = (cubby_text){bytes.data + count, bytes.size - (size_t)count};
            continue;
        }
        if ((errno != EAGAIN && errno != EINTR) || !is_running(process)) {
            return input_closed(error);
        }
        cubby_wait_fd(cubby_wait_within(wait, WRITE_RECHECK_MS), fd, POLLOUT, "", NULL);
        CUBBY_TRY(cubby_wait_check(wait, "writing to the process", error));
    }
    return 0;
}

int process_write(process *process, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    pthread_mutex_t *lock = &process->engine->lock;
    CUBBY_AUTO_CLOSE int fd = -1;
    {
        CUBBY_LOCK(lock);
        while (process->writing) {
            CUBBY_TRY(
                cubby_wait_cond(wait, &process->changed, lock, "writing to the process", error));
        }
        if (process->stdin_fd < 0) {
            return input_closed(error);
        }
        fd = fcntl(process->stdin_fd, F_DUPFD_CLOEXEC, 0);
        if (fd < 0) {
            return cubby_fail_errno(error, "cannot write to the process");
        }
        process->writing = true;
    }
    int code = input_write(process, fd, bytes, wait, error);
    CUBBY_LOCK(lock);
    process->writing = false;
    pthread_cond_broadcast(&process->changed);
    return code;
}

void process_close_stdin(process *process) {
    if (process->terminal) {
        process_write(process, cubby_text_of(END_OF_INPUT), cubby_wait_for(WRITE_RECHECK_MS), NULL);
        return;
    }
    CUBBY_LOCK(&process->engine->lock);
    cubby_fd_clear(&process->stdin_fd);
}

int process_resize(process *process, uint16_t rows, uint16_t columns, cubby_error *error) {
    if (!process->terminal) {
        return cubby_fail(error, CUBBY_INVALID, "the process has no terminal to resize");
    }
    CUBBY_LOCK(&process->engine->lock);
    if (ioctl(process->stdin_fd, TIOCSWINSZ, &(struct winsize){rows, columns}) < 0) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the process's terminal is closed");
    }
    return 0;
}

uint64_t process_read(process *process, process_stream stream, uint64_t *offset, size_t max_bytes,
                      cubby_buffer *out) {
    CUBBY_LOCK(&process->engine->lock);
    return output_read(&process->outputs[stream], offset, max_bytes, out);
}

void process_acknowledge(process *process, process_stream stream, uint64_t offset) {
    CUBBY_LOCK(&process->engine->lock);
    output_acknowledge(&process->outputs[stream], offset);
    stream_resume_locked(process, stream);
}

void process_set_lossless(process *process, bool lossless) {
    CUBBY_LOCK(&process->engine->lock);
    for (process_stream i = 0; i < 2 && process->status.end == PROCESS_RUNNING; i++) {
        process->outputs[i].lossless = lossless;
        stream_resume_locked(process, i);
    }
}

int process_poll(process *process, const uint64_t offsets[2], cubby_wait wait, cubby_error *error) {
    pthread_mutex_t *lock = &process->engine->lock;
    CUBBY_LOCK(lock);
    while (process->status.end == PROCESS_RUNNING && process->outputs[0].written <= offsets[0] &&
           process->outputs[1].written <= offsets[1]) {
        CUBBY_TRY(cubby_wait_cond(wait, &process->changed, lock, "the process", error));
    }
    return 0;
}

int process_wait(process *process, cubby_wait wait, cubby_error *error) {
    return process_poll(process, (uint64_t[]){UINT64_MAX, UINT64_MAX}, wait, error);
}

process_status process_inspect(process *process) {
    CUBBY_LOCK(&process->engine->lock);
    process_status status = process->status;
    if (status.end == PROCESS_RUNNING) {
        status.duration_ms = cubby_now_ms() - process->started_at_ms;
    }
    status.written[0] = process->outputs[0].written;
    status.written[1] = process->outputs[1].written;
    return status;
}

/* A reference to its box, if it is running. */
static box *running_box_locked(process *process) {
    return process->status.end == PROCESS_RUNNING ? box_ref_locked(process->box) : NULL;
}

void process_audit_file(process *process, const char *verb, const char *path) {
    if (!process->engine->settings.audit) {
        return;
    }
    pthread_mutex_lock(&process->engine->lock);
    AUTO_BOX box *box = running_box_locked(process);
    pthread_mutex_unlock(&process->engine->lock);
    if (box) {
        CUBBY_AUTO_VALUE cubby_value *use = cubby_string_printf("%s %s", verb, path);
        command_audit(box, process, "file_used", cubby_as_text(use));
    }
}

void process_use_begin(process *process, cubby_text command) {
    AUTO_BOX box *box = NULL;
    {
        CUBBY_LOCK(&process->engine->lock);
        box = running_box_locked(process);
        if (!box) {
            return;
        }
        if (process->background) {
            process->background = false;
            process->in_use = true;
            box->busy++;
        }
        box_touch_locked(box);
        process->status.limit = NULL;
        process->status.lost_process = false;
        process->victim_kib = INT64_MAX;
        process->status.notice[0] = '\0';
        process->denials = sandbox_denials_locked(process->sandbox, NULL);
        process->misses = sandbox_misses_locked(process->sandbox, NULL);
        process->failed_lookup = false;
        process->engine->counters.commands++;
    }
    command_audit(box, process, "process_used", command);
}

process_status process_use_end(process *process) {
    pthread_mutex_t *lock = &process->engine->lock;
    pthread_mutex_lock(lock);
    AUTO_BOX box *box = running_box_locked(process);
    pthread_mutex_unlock(lock);
    if (box) {
        box_limits_look(box, NULL);
        CUBBY_LOCK(lock);
        if (process->status.end == PROCESS_RUNNING) {
            process_note_network_locked(process, false);
            process_note_room_locked(process);
            box_news_give_locked(box, process->status.notice);
            process->status.lost_process |= process->victim_kib < INT64_MAX;
            box_touch_locked(box);
            box->busy -= process->in_use;
            process->background |= process->in_use;
            process->in_use = false;
            box_jobs_look_locked(box);
        }
    }
    return process_inspect(process);
}

int process_signal(process *process, int signal, cubby_error *error) {
    if (signal <= 0 || signal >= NSIG) {
        return cubby_fail(error, CUBBY_INVALID, "there is no signal %d", signal);
    }
    CUBBY_AUTO_VALUE cubby_value *body = CUBBY_OBJECT_OF({"signal", cubby_int(signal)});
    CUBBY_LOCK(&process->engine->lock);
    if (process->status.end != PROCESS_RUNNING || process->doomed) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the process has ended");
    }
    box_lend_cpu_locked(process->box);
    return wire_send(process->keeper.fd, WIRE_SIGNAL, process->id, body, NULL, 0, error);
}

bool process_timer_set_locked(process *process, int64_t delay_ms) {
    if (process->timer.fd < 0) {
        process->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    }
    struct itimerspec when = {.it_value = {delay_ms / 1000, delay_ms % 1000 * 1000000}};
    return timerfd_settime(process->timer.fd, 0, &when, NULL) == 0 &&
           watch_listen(process->engine->loop, &process->timer);
}

void process_doom_locked(process *process, process_end end) {
    if (process->box && !process->doomed) {
        process->doomed = true;
        process->doom = end;
        shutdown(process->keeper.fd, SHUT_WR);
        process_timer_set_locked(process, KILL_PATIENCE_MS);
    }
}

void process_kill(process *process) {
    CUBBY_LOCK(&process->engine->lock);
    process_doom_locked(process, PROCESS_KILLED);
}
