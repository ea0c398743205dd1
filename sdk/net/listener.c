/* Listening sockets on TCP and on Unix paths. */
#include "sdk/net/listener.h"

#include "sdk/net/address.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define OUT_OF_DESCRIPTORS_PAUSE_MS 100

static void option_enable(int fd, int level, int option) {
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static int tcp_listen(const net_address *address, int *fd, cubby_error *error) {
    AUTO_ADDRESSES struct addrinfo *found = NULL;
    CUBBY_TRY(address_resolve(address->host, address->port, &found, error));
    int status = 0;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        CUBBY_AUTO_CLOSE int made = socket(at->ai_family, SOCKET_TYPE, 0);
        if (made >= 0) {
            option_enable(made, SOL_SOCKET, SO_REUSEADDR);
            if (bind(made, at->ai_addr, at->ai_addrlen) == 0 && listen(made, SOMAXCONN) == 0) {
                *fd = cubby_fd_move(&made);
                return 0;
            }
        }
        bool taken = errno == EADDRINUSE;
        status = cubby_fail_errno(error, "cannot listen on %s", address->authority);
        if (taken) {
            break;
        }
    }
    return status;
}

static int unix_name(const char *path, struct sockaddr_un *name, int *folder_fd,
                     cubby_error *error) {
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) < sizeof name->sun_path) {
        memcpy(name->sun_path, path, strlen(path));
        return 0;
    }
    CUBBY_AUTO_FREE char *copy = strdup(path);
    if (!copy) {
        return cubby_fail_memory(error);
    }
    *folder_fd = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*folder_fd < 0) {
        return cubby_fail_errno(error, "cannot listen on %s", path);
    }
    const char *slash = strrchr(path, '/');
    if (snprintf(name->sun_path, sizeof name->sun_path, ADDRESS_BY_DESCRIPTOR "%d/%s", *folder_fd,
                 slash ? slash + 1 : path) >= (int)sizeof name->sun_path) {
        return cubby_fail(error, CUBBY_INVALID,
                          "cannot listen on %s: keep the file's own name under 80 bytes", path);
    }
    return 0;
}

static void unix_remove_stale(const struct sockaddr_un *name) {
    struct stat status;
    if (lstat(name->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode)) {
        return;
    }
    CUBBY_AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe >= 0 && connect(probe, (const struct sockaddr *)name, sizeof *name) < 0 &&
        errno == ECONNREFUSED) {
        unlink(name->sun_path);
    }
}

static int unix_listen(const char *path, int *fd, cubby_error *error) {
    struct sockaddr_un name;
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(unix_name(path, &name, &folder_fd, error));
    unix_remove_stale(&name);

    /* bind() gives the file the socket's own mode. */
    CUBBY_AUTO_CLOSE int made = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (made < 0 || fchmod(made, 0600) < 0 ||
        bind(made, (const struct sockaddr *)&name, sizeof name) < 0 ||
        listen(made, SOMAXCONN) < 0) {
        return cubby_fail_errno(error, "cannot listen on %s", path);
    }
    cubby_fd_move(&folder_fd); /* The socket's name now refers to it. */
    *fd = cubby_fd_move(&made);
    return 0;
}

int listener_open(const char *address, int *fd, cubby_error *error) {
    net_address parsed;
    CUBBY_TRY(address_parse_listen(address, &parsed, error));
    return parsed.unix_path ? unix_listen(parsed.unix_path, fd, error)
                            : tcp_listen(&parsed, fd, error);
}

static int unix_describe(char *path, cubby_buffer *out, cubby_error *error) {
    cubby_buffer_append_string(out, ADDRESS_UNIX_PREFIX);
    if (cubby_text_starts_with(cubby_text_of(path), ADDRESS_BY_DESCRIPTOR)) {
        char *slash = strrchr(path, '/');
        *slash = '\0';
        char folder[PATH_MAX];
        if (!realpath(path, folder)) {
            return cubby_fail_errno(error, "cannot find the listening socket's folder");
        }
        cubby_buffer_printf(out, "%s/", folder);
        path = slash + 1;
    }
    cubby_buffer_append_string(out, path);
    return cubby_buffer_check(out, "the listening address", error);
}

int listener_address(int fd, cubby_buffer *out, cubby_error *error) {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } name = {.room = {0}};
    socklen_t size = sizeof name;
    if (getsockname(fd, &name.any, &size) < 0) {
        return cubby_fail_errno(error, "cannot read the listening address");
    }
    if (name.any.sa_family == AF_UNIX) {
        return unix_describe(name.local.sun_path, out, error);
    }
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    int status = getnameinfo(&name.any, size, host, sizeof host, port, sizeof port,
                             NI_NUMERICHOST | NI_NUMERICSERV);
    if (status != 0) {
        return cubby_fail(error, CUBBY_SYSTEM, "cannot read the listening address: %s",
                          gai_strerror(status));
    }
    cubby_buffer_printf(out, name.any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    return cubby_buffer_check(out, "the listening address", error);
}

int listener_accept(int listen_fd, cubby_wait wait, int *fd, cubby_error *error) {
    for (;;) {
        CUBBY_TRY(cubby_wait_fd(wait, listen_fd, POLLIN, "a connection", error));
        int accepted = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
        if (accepted >= 0) {
            option_enable(accepted, IPPROTO_TCP, TCP_NODELAY);
            option_enable(accepted, SOL_SOCKET, SO_KEEPALIVE);
            *fd = accepted;
            return 0;
        }
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            CUBBY_TRY(cubby_wait_sleep(wait, OUT_OF_DESCRIPTORS_PAUSE_MS, "a connection", error));
        } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED && errno != EPROTO) {
            return cubby_fail_errno(error, "cannot accept a connection");
        }
    }
}

bool token_matches(cubby_text given, const char *expected) {
    size_t size = expected ? strlen(expected) : 0;
    if (size == 0) {
        return false;
    }
    volatile size_t difference = given.size ^ size;
    for (size_t i = 0; i < given.size; i++) {
        difference |= (unsigned char)(given.data[i] ^ expected[i % size]);
    }
    return difference == 0;
}
