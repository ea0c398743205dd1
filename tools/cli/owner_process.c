/* Both ends of the tie between a command and the owner that it starts. The tie is a socket, and the
 * owner's standard input: the settings go one way, and one byte, a negated code, comes back. */
#include "tools/cli/owner_process.h"

#include "box/api/owner.h"
#include "sdk/core/file.h"
#include "sdk/core/msgpack.h"
#include "tools/cli/flags/engine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define MAX_INHERITED 256 /* Shells give out lower numbers. */
#define WHAT "the process that runs the boxes"

static cubby_value *flag_value(const flag *which, const char *settings) {
    const void *slot = settings + which->offset;
    switch (which->type) {
    case FLAG_SWITCH:
        return cubby_bool(*(const bool *)slot);
    case FLAG_STRING: {
        const char *string = *(const char *const *)slot;
        /* As bytes, since a path need not be UTF-8. */
        return string ? cubby_bytes(string, cubby_text_of(string).size) : cubby_null();
    }
    case FLAG_LIST:
        return cubby_value_ref(*(cubby_value *const *)slot);
    default:
        return cubby_int(*(const int64_t *)slot);
    }
}

/* The settings borrow from `value`. */
static void flag_restore(const flag *which, char *settings, const cubby_value *value) {
    void *slot = settings + which->offset;
    bool absent = cubby_value_is(value, CUBBY_NULL);
    switch (which->type) {
    case FLAG_SWITCH:
        *(bool *)slot = cubby_as_bool(value, false);
        break;
    case FLAG_STRING:
        *(const char **)slot = absent ? NULL : cubby_as_text(value).data;
        break;
    case FLAG_LIST:
        *(const cubby_value **)slot = absent ? NULL : value;
        break;
    default:
        *(int64_t *)slot = cubby_as_int(value, 0);
    }
}

/* Not as arguments, which anybody can read: a proxy's URL may hold a password. */
static int settings_send(const engine_settings *settings, int tie_fd, cubby_wait wait,
                         cubby_error *error) {
    const flag_group groups[] = {ENGINE_FLAG_GROUPS(NULL)};
    CUBBY_AUTO_VALUE cubby_value *values = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(groups); i++) {
        for (const flag *each = groups[i].flags; each->name; each++) {
            cubby_object_set_take(values, each->name, flag_value(each, (const char *)settings));
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(value_to_msgpack(&bytes, values, error));
    CUBBY_TRY(fd_write_all(tie_fd, cubby_buffer_text(&bytes), wait, WHAT, error));
    shutdown(tie_fd, SHUT_WR);
    return 0;
}

static int settings_receive(engine_settings *settings, cubby_value **values, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(fd_read_all(STDIN_FILENO, &bytes, cubby_wait_forever(), "the settings", error));
    CUBBY_TRY(value_from_msgpack(cubby_buffer_text(&bytes), values, error));
    const flag_group groups[] = {ENGINE_FLAG_GROUPS(NULL)};
    for (size_t i = 0; i < CUBBY_COUNT(groups); i++) {
        for (const flag *each = groups[i].flags; each->name; each++) {
            flag_restore(each, (char *)settings, cubby_get(*values, each->name));
        }
    }
    return 0;
}

static int spawn(int tie_fd, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, tie_fd, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    int failure = posix_spawn(pid, "/proc/self/exe", &actions, &attributes,
                              (char *[]){OWNER_PROCESS_NAME, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int owner_process_start(const engine_settings *settings, cubby_wait wait, client_owner *owner,
                        cubby_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return cubby_fail_errno(error, "cannot start " WHAT);
    }
    owner->tie_fd = ends[0];
    if (!settings->soft_limits) {
        engine_make_way();
    }
    int failure = spawn(ends[1], &owner->pid);
    close(ends[1]);
    if (failure) {
        errno = failure;
        return cubby_fail_errno(error, "cannot start " WHAT);
    }
    CUBBY_TRY(settings_send(settings, owner->tie_fd, wait, error));
    CUBBY_TRY(cubby_wait_fd(wait, owner->tie_fd, POLLIN, WHAT, error));
    unsigned char negated = 0;
    int code = read(owner->tie_fd, &negated, 1) == 1 ? -negated : CUBBY_UNAVAILABLE;
    return code < 0 ? cubby_fail(error, code, WHAT " did not start") : 0;
}

static int answer(int code) {
    unsigned char negated = (unsigned char)-code;
    (void)!write(STDIN_FILENO, &negated, 1);
    return code;
}

/* It logs to its starter's stderr, and lets go of that with the starter: whoever reads it waits
 * for its end. */
static void serve_clients(api_server *door, cubby_cancel *deserted) {
    if (cubby_wait_fd((cubby_wait){CUBBY_NEVER, deserted}, STDIN_FILENO, POLLHUP, "", NULL) == 0) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
    api_server_close(door, (cubby_wait){CUBBY_NEVER, deserted});
}

/* What the starter's caller left open, such as a lock, which must not outlive the starter. A
 * setting may name one as /dev/fd/N, so they are listed first and closed once the engine is open.
 */
static cubby_buffer inherited_list(void) {
    cubby_buffer fds = cubby_buffer_init(MAX_INHERITED * sizeof(int));
    for (int fd = STDERR_FILENO + 1; fd < MAX_INHERITED; fd++) {
        if (fcntl(fd, F_GETFD) == 0) {
            cubby_buffer_append(&fds, &fd, sizeof fd);
        }
    }
    return fds;
}

static int own(const engine_settings *settings) {
    CUBBY_AUTO_BUFFER cubby_buffer inherited = inherited_list();
    engine *engine = NULL;
    api_server *door = NULL;
    cubby_error error;
    int code = engine_open(settings, &engine, &error)
                   ?: api_server_open(engine, settings->state_dir, &door, &error);
    cubby_cancel *deserted = door ? api_server_live_for_clients(door) : NULL;
    for (size_t i = 0; i < inherited.size / sizeof(int); i++) {
        close(((const int *)(void *)inherited.data)[i]);
    }
    if (deserted) {
        answer(0);
        engine_get_ready(engine);
        serve_clients(door, deserted);
        engine_close(engine);
        return 0;
    }
    api_server_close(door, cubby_wait_for(0));
    engine_close(engine);
    return answer(code == CUBBY_BUSY ? CUBBY_BUSY : CUBBY_UNAVAILABLE);
}

int owner_process_main(void) {
    prctl(PR_SET_NAME, OWNER_PROCESS_NAME);
    engine_settings settings = engine_flags_default();
    CUBBY_AUTO_VALUE cubby_value *values = NULL;
    cubby_error error;
    if (settings_receive(&settings, &values, &error) < 0) {
        return EXIT_FAILED;
    }
    return own(&settings) < 0 ? EXIT_FAILED : EXIT_DONE;
}
