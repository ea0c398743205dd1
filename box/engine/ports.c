/* A socket stays in the network namespace where it was made, so the init makes them for us. */
#include "box/engine/process.h"

#include "box/engine/internal.h"
#include "box/init/census.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define MAX_PORTS 64
#define MAX_TABLE_BYTES ((size_t)1 << 20)

/* Null unless it is ready and not doomed. */
static sandbox *main_sandbox(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    if (box->phase != BOX_WARM || box_is_doomed_locked(box)) {
        return NULL;
    }
    box->main->references++;
    return box->main;
}

static int socket_ask(box *box, wire_kind kind, uint16_t port, cubby_wait wait, int *fd,
                      cubby_error *error) {
    AUTO_SANDBOX sandbox *sandbox = main_sandbox(box);
    if (!sandbox) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the box is not running");
    }
    CUBBY_AUTO_VALUE cubby_value *request = CUBBY_OBJECT_OF({"port", cubby_int(port)});
    CUBBY_AUTO_CLOSE int socket = -1;
    CUBBY_TRY(sandbox_ask(sandbox, kind, request, &socket, error));
    AUTO_MESSAGE wire_message reply = {0};
    CUBBY_TRY(reply_await(socket, wait, &reply, error));
    if (reply.kind == WIRE_FAILED || reply.fd_count != 1) {
        errno = (int)cubby_get_int(reply.body, "errno", EPROTO);
        return cubby_fail_errno(error, "cannot use the box's port %d", port);
    }
    *fd = cubby_fd_move(&reply.fds[0]);
    return 0;
}

int box_port_listen(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error) {
    return socket_ask(box, WIRE_LISTEN, port, wait, fd, error);
}

int box_port_connect(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int socket = -1;
    CUBBY_TRY(socket_ask(box, WIRE_SOCKET, port, wait, &socket, error));
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    if (connect(socket, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINPROGRESS) {
        return cubby_fail_errno(error, "cannot connect to the box's port %d", port);
    }
    CUBBY_TRY(cubby_wait_fd(wait, socket, POLLOUT, "connecting to the box's port", error));
    int failure = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0 ||
        failure != 0) {
        errno = failure != 0 ? failure : errno;
        return cubby_fail_errno(error, "cannot connect to the box's port %d", port);
    }
    *fd = cubby_fd_move(&socket);
    return 0;
}

static void port_add(cubby_value *ports, int64_t port) {
    size_t at = 0;
    while (cubby_as_int(cubby_at(ports, at), INT64_MAX) < port) {
        at++;
    }
    if (cubby_count(ports) < MAX_PORTS && cubby_as_int(cubby_at(ports, at), -1) != port) {
        cubby_array_insert_take(ports, at, cubby_int(port));
    }
}

/* A row is "N: ADDRESS:PORT ADDRESS:PORT STATE ...", in hex. Listeners come first. */
static void table_read(int proc_fd, const char *path, cubby_value *ports) {
    CUBBY_AUTO_BUFFER cubby_buffer table = cubby_buffer_init(MAX_TABLE_BYTES);
    file_read(proc_fd, path, &table, NULL);
    const char *row = cubby_buffer_text(&table).data;
    while ((row = strchr(row, ':')) && (row = strchr(row + 1, ':'))) {
        long port = strtol(row + 1, NULL, 16);
        const char *remote = strchr(row + 1, ':');
        const char *state = remote ? strchr(remote, ' ') : NULL;
        if (!state || strtol(state, NULL, 16) != TCP_LISTEN) {
            return;
        }
        port_add(ports, port);
        row += strcspn(row, "\n");
    }
}

cubby_value *box_ports_listening(box *box) {
    cubby_value *ports = cubby_array();
    AUTO_SANDBOX sandbox *sandbox = main_sandbox(box);
    /* Reading a table walks a hash table of the whole machine's, so the counts are asked first. */
    if (sandbox && kernel_file_number(sandbox->proc_fd, "1/net/sockstat", "TCP: inuse") > 0) {
        table_read(sandbox->proc_fd, "1/net/tcp", ports);
    }
    if (sandbox && kernel_file_number(sandbox->proc_fd, "1/net/sockstat6", "TCP6: inuse") > 0) {
        table_read(sandbox->proc_fd, "1/net/tcp6", ports);
    }
    return ports;
}

/* The calls that sleep for a time, and which argument gives it, counting from 1. */
static const struct {
    long number;
    int argument;
    bool in_ms; /* Otherwise it points to a time, or is null for none. */
} timed_calls[] = {
    {SYS_nanosleep, 1}, {SYS_clock_nanosleep, 3}, {SYS_futex, 4},
    {SYS_ppoll, 3},     {SYS_pselect6, 5},        {SYS_epoll_pwait, 4, true},
#ifdef SYS_poll
    {SYS_select, 5},    {SYS_poll, 3, true},      {SYS_epoll_wait, 4, true},
#endif
};

/* The file is "NUMBER 0xARGUMENT...". Where it cannot be read, no timer is seen. */
static bool may_wake(int proc_fd, pid_t pid, int within_ms) {
    char path[32], text[256];
    snprintf(path, sizeof path, "%d/syscall", pid);
    kernel_file_read(proc_fd, path, text, sizeof text);
    char *rest;
    long number = strtol(text, &rest, 10);
    for (size_t i = 0; rest != text && i < CUBBY_COUNT(timed_calls); i++) {
        if (timed_calls[i].number == number) {
            unsigned long long time = 0;
            for (int n = 0; n < timed_calls[i].argument; n++) {
                time = strtoull(rest, &rest, 16);
            }
            return timed_calls[i].in_ms ? (uint32_t)time < (uint32_t)within_ms : time != 0;
        }
    }
    return strncmp(text, "running", 7) == 0;
}

/* A process's own entry tells only of its first thread, which may be waiting for a busy one. */
static bool process_is_asleep(int proc_fd, const census_entry *process, int for_ms) {
    char path[32];
    snprintf(path, sizeof path, "%d/task", process->pid);
    CUBBY_AUTO_CLOSE int threads_fd = openat(proc_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CENSUS census threads = {0};
    bool asleep = census_take(threads_fd, &threads);
    for (size_t i = 0; asleep && i < threads.count; i++) {
        const census_entry *thread = &threads.entries[i];
        asleep = thread->state == 'Z' ||
                 (thread->state == 'S' &&
                  (!census_is_command(process) || !may_wake(threads_fd, thread->pid, for_ms)));
    }
    return asleep;
}

bool box_is_asleep(box *box, int for_ms) {
    AUTO_SANDBOX sandbox *sandbox = main_sandbox(box);
    AUTO_CENSUS census all = {0};
    bool asleep = sandbox && census_take(sandbox->proc_fd, &all);
    for (size_t i = 0; asleep && i < all.count; i++) {
        asleep = process_is_asleep(sandbox->proc_fd, &all.entries[i], for_ms);
    }
    return asleep;
}

int64_t box_starved_ms(box *box) {
    AUTO_SANDBOX sandbox *sandbox = main_sandbox(box);
    AUTO_CENSUS census all = {0};
    int64_t starved_ns = 0;
    bool counted = sandbox && census_take(sandbox->proc_fd, &all);
    for (size_t i = 0; counted && i < all.count; i++) {
        char path[32], text[128] = "";
        snprintf(path, sizeof path, "%d/schedstat", all.entries[i].pid);
        kernel_file_read(sandbox->proc_fd, path, text, sizeof text);
        starved_ns += strtoll(text + strcspn(text, " "), NULL, 10);
    }
    return starved_ns / 1000000;
}
