/* A look at a connection's first HTTP request, enough to authorise and route it. */
#include "sdk/core/file.h"
#include "sdk/net/listener.h"

#include <ctype.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define REFUSAL_TIMEOUT_MS 250
#define MAX_HEADERS 128

/* Unread bytes keep poll() ready, so only an edge-triggered watch can wait for more of them. */
static int growth_wait(int fd, int *watch_fd, bool *hung_up, cubby_wait wait, cubby_error *error) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLRDHUP | EPOLLET};
    if (*watch_fd < 0) {
        *watch_fd = epoll_create1(EPOLL_CLOEXEC);
        if (*watch_fd < 0 || epoll_ctl(*watch_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
            return cubby_fail_errno(error, "cannot wait for a request");
        }
    }
    CUBBY_TRY(cubby_wait_fd(wait, *watch_fd, POLLIN, "the rest of a request", error));
    *hung_up = epoll_wait(*watch_fd, &event, 1, 0) == 1 && event.events != EPOLLIN;
    return 0;
}

/* Leaves the head in `text` as a C string, without its empty line. */
static int head_peek(int fd, char *text, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int watch_fd = -1;
    CUBBY_TRY(cubby_wait_fd(wait, fd, POLLIN, "a request", error));
    for (bool hung_up = false;;) {
        ssize_t got = recv(fd, text, REQUEST_MAX_HEAD_BYTES, MSG_PEEK | MSG_DONTWAIT);
        size_t size = got > 0 ? (size_t)got : 0;
        char *end = memmem(text, size, "\r\n\r\n", 4);
        size_t head_size = end ? (size_t)(end - text) : size;
        if (size > 0 && (!isupper((unsigned char)text[0]) || memchr(text, '\0', head_size))) {
            return cubby_fail(error, CUBBY_INVALID, "the request is not plain HTTP");
        }
        if (end) {
            *end = '\0';
            return 0;
        }
        if (size == REQUEST_MAX_HEAD_BYTES) {
            return cubby_fail(error, CUBBY_TOO_LARGE, "the request's headers are over %d bytes",
                              REQUEST_MAX_HEAD_BYTES);
        }
        if (got == 0 || hung_up || (got < 0 && errno != EAGAIN && errno != EINTR)) {
            return cubby_fail(error, CUBBY_DISCONNECTED, "the peer left before a whole request");
        }
        CUBBY_TRY(growth_wait(fd, &watch_fd, &hung_up, wait, error));
    }
}

static char *line_next(char **rest) {
    char *line = *rest;
    char *end = strstr(line, "\r\n");
    *rest = end ? end + 2 : NULL;
    if (end) {
        *end = '\0';
    }
    return line;
}

/* A header that is repeated reads as one list. */
static int headers_parse(char *rest, cubby_value *headers, cubby_error *error) {
    for (size_t count = 0; rest; count++) {
        if (count == MAX_HEADERS) {
            return cubby_fail(error, CUBBY_TOO_LARGE, "the request has over %d headers",
                              MAX_HEADERS);
        }
        char *content = line_next(&rest);
        char *name = strsep(&content, ":");
        if (!content || !*name || strpbrk(name, " \t\r\n")) {
            return cubby_fail(error, CUBBY_INVALID, "a request header is not 'Name: value'");
        }
        for (char *at = name; *at; at++) {
            *at = (char)tolower((unsigned char)*at);
        }
        cubby_text text = cubby_text_trim(cubby_text_of(content));
        const char *before = cubby_get_string(headers, name, NULL);
        cubby_object_set_take(
            headers, name,
            before ? cubby_string_printf("%s, %.*s", before, (int)text.size, text.data)
                   : cubby_string_text(text));
    }
    return 0;
}

static int head_get(int fd, bool consume, cubby_wait wait, cubby_value **head, cubby_error *error) {
    CUBBY_AUTO_FREE char *text = malloc(REQUEST_MAX_HEAD_BYTES);
    if (!text) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(head_peek(fd, text, wait, error));
    size_t size = strlen(text);
    if (consume && recv(fd, text, size + 4, MSG_DONTWAIT) != (ssize_t)size + 4) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the peer left before a whole request");
    }
    text[size] = '\0';
    char *rest = text;
    char *version = line_next(&rest);
    const char *method = strsep(&version, " ");
    char *query = strsep(&version, " ");
    if (!version || strncmp(version, "HTTP/1.", 7) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "the request is not HTTP/1.1");
    }
    const char *path = strsep(&query, "?");

    CUBBY_AUTO_VALUE cubby_value *headers = cubby_object();
    CUBBY_TRY(headers_parse(rest, headers, error));
    bool upgrade = strcasecmp(cubby_get_string(headers, "upgrade", ""), "websocket") == 0;
    CUBBY_AUTO_VALUE cubby_value *made =
        CUBBY_OBJECT_OF({"method", cubby_string(method)}, {"path", cubby_string(path)},
                        {"query", cubby_string(query ? query : "")},
                        {"upgrade", cubby_bool(upgrade)}, {"headers", CUBBY_MOVE(headers)});
    if (cubby_value_failed(made)) {
        return cubby_fail_memory(error);
    }
    *head = CUBBY_MOVE(made);
    return 0;
}

int request_peek(int fd, cubby_wait wait, cubby_value **head, cubby_error *error) {
    return head_get(fd, false, wait, head, error);
}

int request_read(int fd, cubby_wait wait, cubby_value **head, cubby_error *error) {
    return head_get(fd, true, wait, head, error);
}

void request_refuse(int fd, int status, const char *reason) {
    CUBBY_AUTO_BUFFER cubby_buffer answer = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&answer,
                        "HTTP/1.1 %d Refused\r\n%sContent-Type: text/plain; charset=utf-8\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                        status, status == 401 ? "WWW-Authenticate: Bearer\r\n" : "",
                        strlen(reason) + 1, reason);
    cubby_wait wait = cubby_wait_for(REFUSAL_TIMEOUT_MS);
    fd_write_all(fd, cubby_buffer_text(&answer), wait, "a refusal", NULL);
    shutdown(fd, SHUT_WR);

    /* Closing with unread input resets the connection, which can lose the answer. */
    char unread[16384];
    while (cubby_wait_left_ms(wait) > 0 && cubby_wait_fd(wait, fd, POLLIN, "a close", NULL) == 0 &&
           recv(fd, unread, sizeof unread, MSG_DONTWAIT) > 0) {
    }
}
