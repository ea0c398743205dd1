/* The engine's primitive: a process in a box, which may outlive its caller. The engine drains its
 * output, and readers name an offset. Any thread; calls with a wait block. */
#ifndef BOX_ENGINE_PROCESS_H
#define BOX_ENGINE_PROCESS_H

#include "box/engine/engine.h"

typedef struct process process;

typedef enum process_stream {
    PROCESS_STDOUT, /* On a terminal, all output. */
    PROCESS_STDERR,
} process_stream;

/* Set exactly one of `script`, `argv` and `file_service`. Zero is a sound default elsewhere. */
typedef struct process_spec {
    cubby_text script;       /* Shell text, of any length up to 16 MiB. */
    const char *shell;       /* For `script`; NULL is /bin/sh. */
    bool prefer_bash;        /* With no `shell`: bash where the box has it, else /bin/sh. */
    const char *const *argv; /* NULL-terminated, looked up on the box's PATH. */
    bool file_service;       /* A child of the init that runs file_service_main(). */

    const char *workdir; /* From /workspace, which NULL means. */
    bool make_workdir;
    const cubby_value *env; /* {NAME: text}, over the box's. */

    bool open_stdin; /* Else it reads end of input. */
    bool terminal;
    uint16_t rows, columns;

    const int *fds; /* Borrowed; they become descriptors 3, 4 and so on. At most 4. */
    size_t fd_count;

    /* Mounts for this process alone, which gives it a short-lived bubblewrap of its own. */
    const box_mount *mounts;
    size_t mount_count;

    int64_t timeout_ms; /* Then it and all its descendants are killed. 0 is none. */

    /* Each stream keeps its first `head_bytes` and its last `tail_bytes` (0 is 1 MiB). With
     * `lossless`, the process blocks instead, until process_acknowledge() makes room. */
    size_t head_bytes;
    size_t tail_bytes;
    bool lossless;

    bool background;     /* Running does not keep the box from stopping when idle. */
    bool starts_jobs;    /* Its children are jobs, as those of a shell on a terminal are. */
    bool unseen;         /* Nobody reads its notice, so the box keeps its news for another. */
    const char *label;   /* Shown in the audit log in place of the command. */
    const char *purpose; /* Shown there beside it. */
} process_spec;

typedef enum process_end {
    PROCESS_RUNNING,
    PROCESS_EXITED, /* By itself or by a signal; `exit_code` is then 128 plus the signal. */
    PROCESS_TIMED_OUT,
    PROCESS_KILLED, /* By process_kill(). */
    PROCESS_LOST,   /* Its box stopped or died. */
} process_end;

typedef struct process_status {
    process_end end;
    int exit_code;
    int pid; /* Inside the box. */
    int64_t duration_ms;
    uint64_t written[2]; /* Bytes so far, by stream. */
    const char *limit;   /* NULL, or the limit that was hit: "memory", "processes" or "disk". */
    /* A memory limit killed one of its own processes. Its `exit_code` is then never 0. */
    bool lost_process;
    char notice[512]; /* For people: that limit, why the box was lost, or what the proxy refused. */
} process_status;

/* Warms the box if need be. Gives a reference; the process runs on when the last is released.
 * It is no reference to the box. */
int process_start(box *box, const process_spec *spec, cubby_wait wait, process **started,
                  cubby_error *error);
void process_release(process *process);
#define AUTO_PROCESS CUBBY_CLEANUP(process_clear)
void process_clear(process **process);

int process_write(process *process, cubby_text bytes, cubby_wait wait, cubby_error *error);
void process_close_stdin(process *process);
int process_resize(process *process, uint16_t rows, uint16_t columns, cubby_error *error);

/* Appends up to `max_bytes` from `*offset` without blocking, and moves the offset past them. If
 * the bytes there were dropped, it starts at the next one kept and returns how many it skipped. */
uint64_t process_read(process *process, process_stream stream, uint64_t *offset, size_t max_bytes,
                      cubby_buffer *out);

/* Frees a stream's bytes below `offset`. */
void process_acknowledge(process *process, process_stream stream, uint64_t offset);

/* Changes the spec's `lossless`, for a process that is running. */
void process_set_lossless(process *process, bool lossless);

/* Blocks until a stream has grown past its offset, or the process has ended. */
int process_poll(process *process, const uint64_t offsets[2], cubby_wait wait, cubby_error *error);

/* Blocks until it has ended, by when all that it wrote can be read. Children that it left behind
 * run on until the box stops; their output is drained and dropped. */
int process_wait(process *process, cubby_wait wait, cubby_error *error);

process_status process_inspect(process *process);

/* Whether it is held to the margin that its box had at its start, though the box has room again. */
bool process_lacks_room_needlessly(process *process, box *box, cubby_wait wait);

/* For a process that has met EFBIG or EDQUOT and lived: names the disk limit in its status. */
void process_note_refused_write(process *process);

/* For a file service, whose start and end are not in the audit log: puts one use of it there. */
void process_audit_file(process *process, const char *verb, const char *path);

/* For a background process that serves many calls, one at a time. Between these two it counts as
 * in the foreground, and `command` goes to the audit log. The limit and notice of the status given
 * are those of this use alone. */
void process_use_begin(process *process, cubby_text command);
process_status process_use_end(process *process);

/* To its process group; on a terminal, to the foreground group. Lends the box CPU to handle it. */
int process_signal(process *process, int signal, cubby_error *error);

/* Kills it and every descendant, those that called setsid too. Does not block. */
void process_kill(process *process);

/* A warm box's loopback, from outside. CUBBY_NOT_FOUND if the box is not warm. */

/* A socket that listens on 127.0.0.1 inside the box. */
int box_port_listen(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error);

/* A non-blocking socket connected to 127.0.0.1 inside the box. */
int box_port_connect(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error);

/* Up to 64 TCP ports on which something listens, in order; none if the box is not warm. It is
 * cheap while the box has no TCP socket. */
cubby_value *box_ports_listening(box *box);

/* Whether every thread is asleep, with no timer that could wake it within `for_ms`, so that none
 * is about to open a port. */
bool box_is_asleep(box *box, int for_ms);

/* How long its processes have been ready to run with no core free for them, in all. 0 where the
 * kernel does not count that. */
int64_t box_starved_ms(box *box);

#endif
