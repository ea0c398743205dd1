/* libcurl makes the connection, and a thread carries the bytes both ways. */
#include "tools/http/tunnel.h"

#include "system/thread.h"
#include "tools/http/libcurl.h"
#include "tools/http/trust.h"

#include <cubby/cleanup.h>
#include <cubby/text.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#define FOLDER_PATTERN "/tmp/cubby-tunnel-XXXXXX"

typedef struct held_bytes {
    char data[16384];
    size_t start, end;
} held_bytes;

struct http_tunnel {
    CURLM *multi;
    CURL *easy;
    char folder[sizeof FOLDER_PATTERN];
    struct sockaddr_un address;
    int listener;
    cubby_cancel *closing;
    pthread_t thread;
    bool has_thread;
    held_bytes outward, inward;
};

static int connect_through(http_tunnel *self, const char *origin, const char *proxy,
                           cubby_wait wait, cubby_error *error) {
    CURL *easy = self->easy;
    bool secure = cubby_text_starts_with(cubby_text_of(origin), "https:");
    CUBBY_TRY(secure ? trust_set(easy, error) : 0);
    libcurl.easy_setopt(easy, CURLOPT_URL, origin);
    libcurl.easy_setopt(easy, CURLOPT_PROXY, proxy);
    libcurl.easy_setopt(easy, CURLOPT_NOPROXY, "");
    libcurl.easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    libcurl.easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    libcurl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    struct curl_waitfd cancel = {.fd = cubby_cancel_fd(wait.cancel), .events = CURL_WAIT_POLLIN};
    int count = 0;
    const CURLMsg *ended = NULL;
    CURLMcode trouble = libcurl.multi_add_handle(self->multi, easy);
    while (!trouble && !(trouble = libcurl.multi_perform(self->multi, &count)) &&
           !(ended = libcurl.multi_info_read(self->multi, &count))) {
        CUBBY_TRY(cubby_wait_check(wait, "the proxy", error));
        trouble = libcurl.multi_poll(self->multi, &cancel, cancel.fd >= 0, cubby_wait_left_ms(wait),
                                     NULL);
    }
    if (ended && ended->data.result == CURLE_OK) {
        return 0;
    }
    long status = 0;
    libcurl.easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &status);
    if (status >= 300) {
        cubby_fail(error, CUBBY_UNAVAILABLE, "it answered HTTP %ld", status);
    } else {
        /* libcurl's longer words may quote the proxy's password. */
        cubby_fail(error, CUBBY_UNAVAILABLE, "%s",
                   ended ? libcurl.easy_strerror(ended->data.result)
                         : libcurl.multi_strerror(trouble));
    }
    return cubby_error_prefix(error, "cannot connect to %s through the proxy in %s or its kin",
                              strstr(origin, "//") + 2, secure ? "https_proxy" : "http_proxy");
}

/* Reads if nothing is held, and else writes. `fd` is -1 for libcurl's side. Gives 1 if bytes moved,
 * 0 if it must wait, and -1 at the end. */
static int step(CURL *easy, int fd, held_bytes *held) {
    bool reads = held->start == held->end;
    char *at = reads ? held->data : held->data + held->start;
    size_t size = reads ? sizeof held->data : held->end - held->start, moved = 0;
    bool waits;
    if (fd < 0) {
        waits = (reads ? libcurl.easy_recv(easy, at, size, &moved)
                       : libcurl.easy_send(easy, at, size, &moved)) == CURLE_AGAIN;
    } else {
        ssize_t result = reads ? recv(fd, at, size, 0) : send(fd, at, size, MSG_NOSIGNAL);
        waits = result < 0 && errno == EAGAIN;
        moved = result > 0 ? (size_t)result : 0;
    }
    held->start = reads ? 0 : held->start + moved;
    held->end = reads ? moved : held->end;
    return moved > 0 ? 1 : (waits ? 0 : -1);
}

static void remove_path(const http_tunnel *self) {
    unlink(self->address.sun_path);
    rmdir(self->folder);
}

/* The far end is read to its end even after a write to it has failed, since its last words may say
 * why it closed. */
static void carry(http_tunnel *self, int near) {
    curl_socket_t far = -1;
    libcurl.easy_getinfo(self->easy, CURLINFO_ACTIVESOCKET, &far);
    held_bytes *out = &self->outward, *in = &self->inward;
    while (!cubby_cancel_is_set(self->closing)) {
        bool sends = out->start < out->end, delivers = in->start < in->end;
        int went = step(self->easy, sends ? -1 : near, out);
        int came = step(self->easy, delivers ? near : -1, in);
        if (came < 0 || (went < 0 && came == 0)) {
            return;
        }
        struct pollfd ends[] = {
            {.fd = sends || !delivers ? far : -1,
             .events = (short)((sends ? POLLOUT : 0) | (delivers ? 0 : POLLIN))},
            {.fd = near, .events = (short)((delivers ? POLLOUT : 0) | (sends ? 0 : POLLIN))},
            {.fd = cubby_cancel_fd(self->closing), .events = POLLIN}};
        if (went == 0 && came == 0 &&
            (poll(ends, CUBBY_COUNT(ends), -1) < 0 || ends[1].revents == POLLHUP)) {
            return;
        }
    }
}

static void *serve(void *user) {
    http_tunnel *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->closing};
    CUBBY_AUTO_CLOSE int near =
        cubby_wait_fd(wait, self->listener, POLLIN, "a websocket", NULL) == 0
            ? accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
            : -1;
    remove_path(self);
    if (near >= 0) {
        carry(self, near);
    }
    return NULL;
}

static int offer(http_tunnel *self, cubby_error *error) {
    if (!mkdtemp(self->folder)) {
        return cubby_fail_errno(error, "cannot make a folder in /tmp for the proxy's socket");
    }
    snprintf(self->address.sun_path, sizeof self->address.sun_path, "%s/socket", self->folder);
    self->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    self->has_thread =
        bind(self->listener, (struct sockaddr *)&self->address, sizeof self->address) == 0 &&
        listen(self->listener, 1) == 0 && thread_start(&self->thread, "tunnel", serve, self);
    if (!self->has_thread) {
        int code = cubby_fail_errno(error, "cannot offer the proxy's socket");
        remove_path(self);
        return code;
    }
    return 0;
}

int http_tunnel_open(const char *origin, const char *proxy, cubby_wait wait, http_tunnel **opened,
                     cubby_error *error) {
    CUBBY_TRY(libcurl_load(error));
    http_tunnel *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (http_tunnel){libcurl.multi_init(),  libcurl.easy_init(), FOLDER_PATTERN, {AF_UNIX}, -1,
                          cubby_cancel_new(NULL)};
    int code = self->multi && self->easy && cubby_cancel_fd(self->closing) >= 0
                   ? connect_through(self, origin, proxy, wait, error)
                   : cubby_fail_memory(error);
    if (code < 0 || (code = offer(self, error)) < 0) {
        http_tunnel_close(self);
        return code;
    }
    *opened = self;
    return 0;
}

const char *http_tunnel_path(const http_tunnel *self) {
    return self->address.sun_path;
}

void http_tunnel_close(http_tunnel *self) {
    if (!self) {
        return;
    }
    if (self->has_thread) {
        cubby_cancel_set(self->closing);
        pthread_join(self->thread, NULL);
    }
    libcurl.multi_remove_handle(self->multi, self->easy);
    libcurl.easy_cleanup(self->easy);
    libcurl.multi_cleanup(self->multi);
    cubby_cancel_free(self->closing);
    cubby_fd_clear(&self->listener);
    free(self);
}
