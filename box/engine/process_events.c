/* A process as the engine's thread sees it: output, a timer, and its keeper's word. */
#include "box/engine/internal.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define CHUNK_BYTES 65536
#define MAX_BACKLOG_BYTES (1 << 20) /* The most that a pipe can be made to hold. */
#define KILLED_CODE (128 + SIGKILL)
#define TOO_QUICK_FOR_LIMITS_MS 5

/* Returns the bytes taken, or 0 if there are none now. */
static size_t stream_take(process *process, process_stream stream) {
    engine *engine = process->engine;
    watch *watch = &process->streams[stream];
    char chunk[CHUNK_BYTES];
    ssize_t count = read(watch->fd, chunk, sizeof chunk);
    if (count < 0 && errno == EAGAIN) {
        return 0;
    }
    bool failed_lookup = count > 0 && output_tells_of_lookup(&process->edges[stream],
                                                             (cubby_text){chunk, (size_t)count});
    CUBBY_LOCK(&engine->lock);
    if (count <= 0) {
        watch_close(engine->loop, watch);
        return 0;
    }
    if (process->status.end == PROCESS_RUNNING) {
        process->failed_lookup |= failed_lookup;
        output_append(&process->outputs[stream], (cubby_text){chunk, (size_t)count});
        if (output_is_full(&process->outputs[stream])) {
            watch_pause(engine->loop, watch);
        }
        pthread_cond_broadcast(&process->changed);
    }
    return (size_t)count;
}

static void stream_ready(watch *watch) {
    process *process = watch->owner;
    stream_take(process, (process_stream)(watch - process->streams));
}

/* Takes what is there now, and does not chase a child that is still writing. */
static void stream_drain(process *process, process_stream stream) {
    int backlog = CHUNK_BYTES * 2; /* A terminal holds more than it admits to. */
    int fd = process->streams[stream].fd;
    if (fd < 0 || (!process->terminal && ioctl(fd, FIONREAD, &backlog) < 0)) {
        return;
    }
    size_t left = (size_t)MIN(backlog, MAX_BACKLOG_BYTES);
    for (size_t taken; left > 0 && (taken = stream_take(process, stream)) > 0;) {
        left -= MIN(taken, left);
    }
}

static void end_audit(process *process, const process_status *status) {
    static const char *const names[] = {[PROCESS_EXITED] = "exited",
                                        [PROCESS_TIMED_OUT] = "timed_out",
                                        [PROCESS_KILLED] = "killed",
                                        [PROCESS_LOST] = "lost"};
    if (process->engine->settings.audit && !process->file_service) {
        engine_audit_take(
            process->box, "process_ended",
            CUBBY_OBJECT_OF({"process", cubby_int(process->id)},
                            {"end", cubby_string(names[status->end])},
                            {"exit_code", cubby_int(status->exit_code)},
                            {"duration_ms", cubby_int(status->duration_ms)},
                            {"limit", status->limit ? cubby_string(status->limit) : NULL}));
    }
}

/* All of an ending that is done without the lock. Returns the status to publish. */
static process_status end_prepare(process *process, process_end end, int code) {
    stream_drain(process, PROCESS_STDOUT);
    stream_drain(process, PROCESS_STDERR);
    int64_t duration_ms = cubby_now_ms() - process->started_at_ms;
    if (code != 0 || duration_ms > TOO_QUICK_FOR_LIMITS_MS) {
        box_limits_look(process->box, code != 0 ? process->sandbox : NULL);
    }
    pthread_mutex_lock(&process->engine->lock);
    limit short_by = process->room.short_by;
    if (code == 128 + SIGXFSZ || (code != 0 && short_by)) {
        process_note_limit_locked(process, short_by ? short_by : LIMIT_DISK);
        /* Else the command that cleans up could be killed for what this one wrote. */
        process->box->disk.needed_walk = process->box->disk.last_walk + 1;
    }
    process_note_network_locked(process, code != 0);
    process_note_room_locked(process);
    process_status status = process->status;
    status.lost_process |= process->peak_kib >= process->victim_kib;
    if (end == PROCESS_TIMED_OUT && !status.notice[0] &&
        process->slowed_looks * WATCH_INTERVAL_MS > duration_ms / 4) {
        limit_describe(process->box, LIMIT_CPU, status.notice);
    }
    if (end == PROCESS_TIMED_OUT && !status.notice[0] &&
        process->paused_looks * WATCH_INTERVAL_MS > duration_ms / 4) {
        snprintf(status.notice, sizeof status.notice,
                 "the box wrote much, so it was paused for about %d s to let other boxes use the "
                 "disk; allow the command more time",
                 (process->paused_looks * WATCH_INTERVAL_MS + 999) / 1000);
    }
    if (end == PROCESS_LOST && !status.limit) {
        snprintf(status.notice, sizeof status.notice, "%s", process->sandbox->ending);
    }
    if (!process->unseen && !process->background && end == PROCESS_EXITED) {
        box_news_give_locked(process->box, status.notice);
    }
    pthread_mutex_unlock(&process->engine->lock);
    status.end = end;
    status.exit_code = code == 0 && status.lost_process ? KILLED_CODE : code;
    status.duration_ms = duration_ms;
    end_audit(process, &status);
    return status;
}

static void end_publish_locked(process *process, const process_status *status) {
    engine *engine = process->engine;
    process->status = *status;
    process->box->busy -= !process->background;
    engine->running_count--;
    engine->counters.timeouts += status->end == PROCESS_TIMED_OUT;
    if (!process->background) {
        box_touch_locked(process->box);
    }
    cubby_fd_clear(&process->stdin_fd);
    if (!process->doomed) {
        watch_close(engine->loop, &process->timer);
    }
    for (process_stream i = 0; i < 2; i++) {
        process->outputs[i].lossless = false;
    }
}

/* Nothing of the process is left in the box. An idle keeper is kept for the next command. */
static void detach_locked(process *process, bool keeper_is_idle) {
    engine *engine = process->engine;
    box *box = CUBBY_MOVE(process->box);
    sandbox *sandbox = process->sandbox;
    watch_pause(engine->loop, &process->keeper);
    if (sandbox != box->main) {
        sandbox_kill_locked(sandbox, "its command ended");
    } else if (keeper_is_idle && !process->doomed && sandbox->keeper_fd < 0) {
        sandbox->keeper_fd = cubby_fd_move(&process->keeper.fd);
    }
    watch_close(engine->loop, &process->keeper);
    watch_close(engine->loop, &process->timer);
    watch_close(engine->loop, &process->streams[0]);
    watch_close(engine->loop, &process->streams[1]);
    LIST_REMOVE(process, link);
    box->process_count--;
    box->writing.gives_way &= box->process_count > 0; /* The watchdog stops looking. */
    box->disk.stale = true;
    box_jobs_look_locked(box);
    turns_wake_locked(engine);
    if (process->doomed || box_is_doomed_locked(box)) {
        pthread_cond_broadcast(&engine->changed);
    }
}

typedef enum remains {
    REMAINS_NONE,
    REMAINS_KEEPER,
    REMAINS_CHILDREN,
} remains;

/* `end` and `code` count only if the process was running. May free it. */
static void process_end_as(process *process, process_end end, int code, remains remains) {
    engine *engine = process->engine;
    bool was_running = process->status.end == PROCESS_RUNNING;
    process_status status = was_running ? end_prepare(process, end, code) : (process_status){0};
    if (!was_running) {
        box_limits_look(process->box, NULL); /* While it can still be taken for the victim. */
    }
    AUTO_SANDBOX sandbox *sandbox = NULL;
    {
        CUBBY_LOCK(&engine->lock);
        if (was_running) {
            end_publish_locked(process, &status);
        }
        if (remains != REMAINS_CHILDREN) {
            detach_locked(process, remains == REMAINS_KEEPER);
            sandbox = CUBBY_MOVE(process->sandbox);
        }
        for (process_stream i = 0; i < 2; i++) {
            if (process->streams[i].fd >= 0) {
                watch_listen(engine->loop, &process->streams[i]);
            }
        }
        pthread_cond_broadcast(&process->changed);
        if (process->box || process->references > 0) {
            return;
        }
    }
    process_free(process);
}

static void process_lose(process *process, bool box_misbehaved) {
    pthread_mutex_lock(&process->engine->lock);
    if (box_misbehaved) {
        box_doom_locked(process->box, "the box sent a malformed message, and was stopped");
    }
    sandbox_note_death_locked(process->sandbox);
    process_end end = process->doomed ? process->doom : PROCESS_LOST;
    pthread_mutex_unlock(&process->engine->lock);
    process_end_as(process, end, KILLED_CODE, REMAINS_NONE);
}

static void keeper_ready(watch *watch) {
    process *process = watch->owner;
    pthread_mutex_lock(&process->engine->lock);
    AUTO_MESSAGE wire_message message = {0};
    int code = wire_receive_reply(watch->fd, &message, NULL);
    bool doomed = process->doomed;
    process_end end = doomed ? process->doom : PROCESS_EXITED;
    pthread_mutex_unlock(&process->engine->lock);
    if (code == CUBBY_BUSY) {
        return;
    }
    int64_t exit_code = cubby_get_int(message.body, "code", -1);
    process->peak_kib = cubby_get_int(message.body, "peak_kib", 0);
    if (process->swept || (code == 0 && message.kind == WIRE_SWEPT)) {
        process_end_as(process, end, KILLED_CODE, REMAINS_NONE);
    } else if (code < 0 || message.kind != WIRE_ENDED || message.id != process->id ||
               exit_code < 0 || exit_code > 255 || process->status.end != PROCESS_RUNNING) {
        process_lose(process, code != CUBBY_DISCONNECTED);
    } else if (cubby_get_bool(message.body, "alone", false)) {
        process_end_as(process, PROCESS_EXITED, (int)exit_code, REMAINS_KEEPER);
    } else if (!doomed) {
        process_end_as(process, PROCESS_EXITED, (int)exit_code, REMAINS_CHILDREN);
    }
}

static void timer_ready(watch *watch) {
    process *process = watch->owner;
    CUBBY_LOCK(&process->engine->lock);
    uint64_t expiries;
    if (read(watch->fd, &expiries, sizeof expiries) < 0) {
        return;
    }
    if (process->doomed) {
        box_doom_locked(process->box, "the box was stopped, since a command would not end");
    } else {
        process_doom_locked(process, PROCESS_TIMED_OUT);
    }
}

process *process_new(engine *engine, const process_spec *spec) {
    process *made = malloc(sizeof *made);
    if (!made) {
        return NULL;
    }
    *made = (process){.engine = engine,
                      .references = 1,
                      .background = spec->background,
                      .unseen = spec->unseen || spec->file_service,
                      .starts_jobs = spec->starts_jobs || spec->terminal,
                      .terminal = spec->terminal,
                      .file_service = spec->file_service,
                      .victim_kib = INT64_MAX,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .keeper = {.fd = -1, .ready = keeper_ready, .owner = made},
                      .timer = {.fd = -1, .ready = timer_ready, .owner = made},
                      .stdin_fd = -1};
    for (process_stream i = 0; i < 2; i++) {
        made->streams[i] = (watch){.fd = -1, .ready = stream_ready, .owner = made};
        made->outputs[i] = output_init(spec->head_bytes, spec->tail_bytes, spec->lossless);
    }
    return made;
}

bool process_attach(process *process, box *box, sandbox *sandbox, int64_t timeout_ms) {
    engine *engine = box->engine;
    CUBBY_LOCK(&engine->lock);
    if (!watch_listen(engine->loop, &process->keeper)) {
        return false;
    }
    process->box = box;
    process->sandbox = sandbox;
    sandbox->references++;
    LIST_INSERT_HEAD(&box->processes, process, link);
    box->process_count++;
    box->busy += !process->background;
    engine->running_count++;
    engine->counters.commands++;
    bool watched = timeout_ms <= 0 || process_timer_set_locked(process, timeout_ms);
    for (process_stream i = 0; i < 2; i++) {
        watched &= process->streams[i].fd < 0 || watch_listen(engine->loop, &process->streams[i]);
    }
    if (!watched) {
        snprintf(process->status.notice, NOTICE_SIZE, "the service has too many files open");
        process_doom_locked(process, PROCESS_LOST);
    }
    watchdog_wake_locked(engine);
    return true;
}
