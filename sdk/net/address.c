/* Splits, resolves and connects to addresses. */
#include "sdk/net/address.h"

#include <ctype.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

static bool port_valid(const char *port) {
    size_t digits = strspn(port, "0123456789");
    return digits > 0 && digits <= 5 && !port[digits] && strtol(port, NULL, 10) <= UINT16_MAX;
}

static bool authority_split(cubby_text text, const char *default_port, net_address *parsed) {
    if (text.size >= sizeof parsed->authority || memchr(text.data, '@', text.size)) {
        return false;
    }
    memcpy(parsed->authority, text.data, text.size);
    bool bracketed = parsed->authority[0] == '[';
    const char *host = parsed->authority + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    if (size == 0 || size >= sizeof parsed->host || (bracketed && !host[size])) {
        return false;
    }
    const char *rest = host + size + bracketed;
    const char *port = *rest ? rest + 1 : default_port;
    if ((*rest && *rest != ':') || !port_valid(port)) {
        return false;
    }
    memcpy(parsed->host, host, size);
    snprintf(parsed->port, sizeof parsed->port, "%.5s", port);
    return true;
}

static bool unix_split(const char *text, net_address *parsed) {
    *parsed = (net_address){.target = "/"};
    if (!cubby_text_starts_with(cubby_text_of(text), ADDRESS_UNIX_PREFIX)) {
        return false;
    }
    parsed->unix_path = text + strlen(ADDRESS_UNIX_PREFIX);
    strcpy(parsed->authority, "localhost");
    return *parsed->unix_path != '\0';
}

int address_parse_listen(const char *text, net_address *parsed, cubby_error *error) {
    if (unix_split(text, parsed) ||
        (!parsed->unix_path && authority_split(cubby_text_of(text), "", parsed))) {
        return 0;
    }
    return cubby_fail(error, CUBBY_INVALID, "cannot listen on '%s': write HOST:PORT or unix:PATH",
                      text);
}

static bool url_split(const char *text, net_address *parsed) {
    parsed->tls = strncasecmp(text, "wss://", 6) == 0;
    if (!parsed->tls && strncasecmp(text, "ws://", 5) != 0) {
        return false;
    }
    for (const char *at = text; *at; at++) {
        if (!isgraph((unsigned char)*at)) {
            return false;
        }
    }
    const char *authority = text + (parsed->tls ? 6 : 5);
    size_t size = strcspn(authority, "/");
    if (authority[size]) {
        parsed->target = authority + size;
    }
    return authority_split((cubby_text){authority, size}, parsed->tls ? "443" : "80", parsed);
}

int address_parse_url(const char *text, net_address *parsed, cubby_error *error) {
    if (unix_split(text, parsed) || url_split(text, parsed)) {
        return 0;
    }
    /* The text is not repeated, since a URL may hold a password. */
    return cubby_fail(error, CUBBY_INVALID,
                      "the address must be ws://HOST:PORT/PATH, wss://HOST:PORT/PATH or unix:PATH");
}

int address_resolve(const char *host, const char *port, struct addrinfo **found,
                    cubby_error *error) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(host, port, &hints, found);
    if (status != 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "cannot resolve %s: %s", host,
                          gai_strerror(status));
    }
    return 0;
}

void addresses_clear(struct addrinfo **found) {
    if (*found) {
        freeaddrinfo(CUBBY_MOVE(*found));
    }
}

int address_connect(const struct addrinfo *address, cubby_wait wait, int *fd, cubby_error *error) {
    CUBBY_AUTO_CLOSE int made =
        socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = made < 0 || connect(made, address->ai_addr, address->ai_addrlen) < 0 ? errno : 0;
    if (failure == EINPROGRESS) {
        CUBBY_TRY(cubby_wait_fd(wait, made, POLLOUT, "a connection", error));
        getsockopt(made, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (failure != 0) {
        errno = failure;
        return cubby_fail_errno(error, "cannot connect");
    }
    setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *fd = cubby_fd_move(&made);
    return 0;
}
