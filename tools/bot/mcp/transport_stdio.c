/* A server that is a process: a line for each message, and one thread that reads all it writes. */
#include "sdk/core/file.h"
#include "system/thread.h"
#include "tools/bot/mcp/keeper.h"
#include "tools/bot/mcp/stream.h"
#include "tools/bot/mcp/transport.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PIECE_BYTES (16 << 10)
#define MAX_STRAY_BYTES (1 << 20) /* Of lines on end that are not messages. */
#define LAST_WORDS_MS 500
#define WHAT "its input"

enum {
    END_COUNT = MCP_KEEPER_TIE_FD + 1
};

typedef struct process {
    mcp_connection *connection;
    pid_t keeper;
    int fds[END_COUNT]; /* Our ends, each at the number that the keeper has for the other. */
    pthread_t reader;
    bool has_reader;

    /* The reader's own. */
    size_t stray_bytes;
    cubby_buffer said; /* The end of stderr, and of the lines that are not messages. */

    pthread_mutex_t lock;
    pthread_cond_t written;
    bool is_writing;
} process;

static void keep_said(process *self, cubby_text text) {
    text = cubby_text_tail_bytes(text, PIECE_BYTES);
    if (self->said.size > (size_t)2 * PIECE_BYTES) {
        cubby_buffer_consume(&self->said, self->said.size - PIECE_BYTES);
    }
    cubby_buffer_append_text(&self->said, text);
}

/* Many servers print a banner, and some their log. */
static int receive_line(void *user, cubby_text line, cubby_error *error) {
    process *self = user;
    if (mcp_connection_receive(self->connection, line)) {
        self->stray_bytes = 0;
        return 0;
    }
    keep_said(self, line);
    keep_said(self, cubby_text_of("\n"));
    return (self->stray_bytes += line.size) <= MAX_STRAY_BYTES
               ? 0
               : cubby_fail(error, CUBBY_TOO_LARGE, "it wrote over 1 MiB that is not MCP");
}

/* Gives false at the end. */
static bool read_piece(int fd, char buffer[PIECE_BYTES], cubby_text *piece) {
    ssize_t count = read(fd, buffer, PIECE_BYTES);
    *piece = (cubby_text){buffer, count > 0 ? (size_t)count : 0};
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

static int explain_end(process *self, char buffer[PIECE_BYTES], cubby_error *error) {
    cubby_wait wait = {cubby_now_ms() + LAST_WORDS_MS, self->connection->broken};
    cubby_text piece = {0};
    cubby_wait_fd(wait, self->fds[MCP_KEEPER_TIE_FD], POLLIN, "", NULL);
    read_piece(self->fds[MCP_KEEPER_TIE_FD], buffer, &piece);
    const char *end = memchr(piece.data, '\n', piece.size);
    piece = end ? (cubby_text){buffer, (size_t)(end - buffer)} : cubby_text_of("its output ended");
    int code = cubby_fail(error, CUBBY_DISCONNECTED, "%.*s", (int)piece.size, piece.data);
    /* As much as a pipe holds. */
    for (int i = 0; i < 4 && read_piece(self->fds[STDERR_FILENO], buffer, &piece); i++) {
        keep_said(self, piece);
    }
    return code;
}

static int read_output(process *self, cubby_error *error) {
    cubby_wait wait = {CUBBY_NEVER, self->connection->broken};
    AUTO_MCP_STREAM mcp_stream lines = mcp_stream_init(MCP_LINES, receive_line, self);
    struct pollfd watched[] = {{self->fds[STDOUT_FILENO], POLLIN},
                               {self->fds[STDERR_FILENO], POLLIN},
                               {cubby_cancel_fd(wait.cancel), POLLIN}};
    if (watched[2].fd < 0) {
        return cubby_fail_errno(error, "cannot read its output");
    }
    char buffer[PIECE_BYTES];
    for (mcp_pace pace = {0};; mcp_pace_keep(&pace, wait)) {
        CUBBY_TRY(cubby_wait_check(wait, "its output", error));
        poll(watched, CUBBY_COUNT(watched), -1);
        cubby_text piece;
        if (watched[1].revents) {
            watched[1].fd = read_piece(watched[1].fd, buffer, &piece) ? watched[1].fd : -1;
            keep_said(self, piece);
        }
        if (!read_piece(watched[0].fd, buffer, &piece)) {
            CUBBY_TRY(mcp_stream_end(&lines, error));
            return explain_end(self, buffer, error);
        }
        CUBBY_TRY(mcp_stream_feed(&lines, piece, error));
    }
}

static void *run_reader(void *user) {
    process *self = user;
    cubby_error error;
    read_output(self, &error);
    mcp_connection_break(self->connection, error.message);
    return NULL;
}

/* The keeper gets no other descriptor, and no variable but for one that it may need to start. */
static int spawn_keeper(process *self, const int theirs[END_COUNT]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < END_COUNT; fd++) {
        posix_spawn_file_actions_adddup2(&actions, theirs[fd], fd);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, END_COUNT);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    char *variables[] = {NULL, NULL};
    for (char **each = environ; *each; each++) {
        variables[0] = strncmp(*each, "LD_LIBRARY_PATH=", 16) == 0 ? *each : variables[0];
    }
    errno = posix_spawn(&self->keeper, "/proc/self/exe", &actions, &attributes,
                        (char *[]){MCP_KEEPER_NAME, NULL}, variables);
    int failure = errno;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Pipes, since a program cannot open /dev/stderr if that is a socket. */
static int start_keeper(process *self, cubby_error *error) {
    int theirs[END_COUNT] = {-1, -1, -1, -1}, failure = 0;
    for (int fd = 0; !failure && fd < END_COUNT; fd++) {
        int ends[2] = {-1, -1};
        int made = fd == MCP_KEEPER_TIE_FD
                       ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                       : pipe2(ends, O_CLOEXEC);
        self->fds[fd] = ends[fd == STDIN_FILENO];
        theirs[fd] = ends[fd != STDIN_FILENO];
        failure = made < 0 || fcntl(self->fds[fd], F_SETFL, O_NONBLOCK) < 0 ? errno : 0;
    }
    errno = failure = failure ?: spawn_keeper(self, theirs);
    for (int fd = 0; fd < END_COUNT; fd++) {
        cubby_fd_clear(&theirs[fd]);
    }
    return failure ? cubby_fail_errno(error, "cannot start it") : 0;
}

static int open_process(mcp_connection *connection, cubby_wait wait, cubby_error *error) {
    process *self = connection->state = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (process){connection, .fds = {-1, -1, -1, -1},
                      .said = cubby_buffer_init((size_t)3 * PIECE_BYTES),
                      .lock = PTHREAD_MUTEX_INITIALIZER, .written = PTHREAD_COND_INITIALIZER};
    CUBBY_TRY(start_keeper(self, error));
    CUBBY_AUTO_VALUE cubby_value *order = cubby_json_string(connection->server);
    CUBBY_TRY(fd_write_all(self->fds[MCP_KEEPER_TIE_FD], cubby_as_text(order), wait, WHAT, error));
    shutdown(self->fds[MCP_KEEPER_TIE_FD], SHUT_WR);
    self->has_reader = thread_start(&self->reader, "mcp-read", run_reader, self);
    return self->has_reader ? 0 : cubby_fail_errno(error, "cannot read its output");
}

static cubby_value *close_process(mcp_connection *connection) {
    CUBBY_AUTO_FREE process *self = connection->state;
    if (self->has_reader) {
        pthread_join(self->reader, NULL);
    }
    for (int fd = 0; fd < END_COUNT; fd++) {
        cubby_fd_clear(&self->fds[fd]);
    }
    /* If the keeper was killed, its group is left. The id is ours until the keeper is reaped. */
    siginfo_t state;
    if (self->keeper > 0 &&
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)self->keeper, &state, WEXITED | WNOWAIT)) == 0) {
        kill(-self->keeper, SIGKILL);
        waitpid(self->keeper, NULL, 0);
    }
    return cubby_string_take(&self->said);
}

static int take_turn(process *self, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    while (self->is_writing) {
        CUBBY_TRY(cubby_wait_cond(wait, &self->written, &self->lock, WHAT, error));
    }
    self->is_writing = true;
    return 0;
}

static int write_line(process *self, cubby_text line, mcp_request *request, cubby_wait wait,
                      cubby_error *error) {
    CUBBY_TRY(cubby_wait_fd(wait, self->fds[STDIN_FILENO], POLLOUT, WHAT, error));
    int code = fd_write_all(self->fds[STDIN_FILENO], line, wait, WHAT, error);
    request->may_have_run = code == 0;
    if (code < 0) {
        /* If it has exited, the reader knows how. If not, it may hold half a line. */
        cubby_wait_sleep(wait, (int64_t)2 * LAST_WORDS_MS, "", NULL);
        mcp_connection_break(self->connection, "it does not read its input");
    }
    return code;
}

static int send_line(mcp_connection *connection, mcp_exchange *exchange, cubby_wait wait,
                     cubby_error *error) {
    process *self = connection->state;
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MCP_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&line, exchange->message, error));
    cubby_buffer_append_string(&line, "\n");
    CUBBY_TRY(cubby_buffer_check(&line, "the request", error));
    CUBBY_TRY(take_turn(self, wait, error));
    int code = write_line(self, cubby_buffer_text(&line), exchange->request, wait, error);
    CUBBY_LOCK(&self->lock);
    self->is_writing = false;
    pthread_cond_broadcast(&self->written);
    return code;
}

const mcp_transport mcp_stdio_transport = {open_process, close_process, send_line};
