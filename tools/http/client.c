/* libcurl is driven by hand, so that a cancel or a silence ends a request at once. */
#include "tools/http/client.h"

#include "system/thread.h"
#include "tools/http/content.h"
#include "tools/http/route.h"
#include "tools/http/trust.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <string.h>

enum {
    CONNECT_TIMEOUT_MS = 15000,
    MAX_UNSENT_BYTES = 128 * 1024,

    /* After the sink is done, for the body's end, which lets the connection live. */
    LINGER_MS = 100,
};

typedef struct transfer {
    http_client *client;
    const http_request *request;
    http_reply *reply;
    cubby_error *error;
    http_url url;
    CURLM *multi;
    CURL *easy;
    http_content content;
    int64_t heard_at_ms;
    curl_off_t uploaded;
    bool answered;
    bool guarded, blocked; /* Each address is judged; and one was refused. */
    bool offered_as_file;
    int sink_said; /* Once it is not 0, the sink gets no more. */
    char detail[CURL_ERROR_SIZE];
} transfer;

/* A failure is met again, and reported, by the first request. */
static void *load(void *unused) {
    (void)unused;
    libcurl_load(NULL);
    return NULL;
}

void http_client_prepare(http_client *self) {
    if (!atomic_exchange(&self->has_loader, true)) {
        self->has_loader = thread_start(&self->loader, "libcurl", load, NULL);
    }
}

/* Gives a kept handle, which holds its connections, or NULL. */
static CURLM *take_idle(http_client *self) {
    CURLM *found = NULL;
    for (size_t i = 0; !found && i < HTTP_MAX_IDLE; i++) {
        found = atomic_exchange(&self->idle[i], NULL);
    }
    return found;
}

/* The newest comes first, since its connection is the likeliest to live. */
static void keep_idle(http_client *self, CURLM *multi) {
    for (size_t i = 0; multi && i < HTTP_MAX_IDLE; i++) {
        multi = atomic_exchange(&self->idle[i], multi);
    }
    libcurl.multi_cleanup(multi);
}

static void close_idle(http_client *self) {
    for (size_t i = 0; i < HTTP_MAX_IDLE; i++) {
        CURLM *idle = atomic_exchange(&self->idle[i], NULL);
        if (idle) {
            libcurl.multi_cleanup(idle);
        }
    }
}

void http_client_clear(http_client *self) {
    if (atomic_exchange(&self->has_loader, false)) {
        pthread_join(self->loader, NULL);
    }
    close_idle(self);
}

void http_reply_clear(http_reply *self) {
    cubby_buffer_clear(&self->body);
    free(CUBBY_MOVE(self->location));
    free(CUBBY_MOVE(self->header));
}

static void transfer_clear(transfer *self) {
    if (self->multi && self->easy) {
        libcurl.multi_remove_handle(self->multi, self->easy);
    }
    libcurl.easy_cleanup(self->easy);
    http_content_clear(&self->content);
    if (self->answered && !self->request->public_only) {
        keep_idle(self->client, self->multi);
    } else {
        libcurl.multi_cleanup(self->multi);
    }
}

static bool is_header(cubby_text line, const char *name) {
    size_t size = strlen(name);
    return line.size > size && line.data[size] == ':' && strncasecmp(line.data, name, size) == 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static size_t receive_header(char *bytes, size_t size, size_t count, void *user) {
    transfer *self = user;
    cubby_text line = {bytes, size * count};
    const char *wanted = self->request->wanted_header;
    self->offered_as_file |= is_header(line, "content-disposition");
    if (wanted && !self->reply->header && is_header(line, wanted)) {
        size_t skipped = strlen(wanted) + 1;
        cubby_text value = cubby_text_trim((cubby_text){bytes + skipped, line.size - skipped});
        self->reply->header = strndup(value.data, value.size);
    }
    return line.size;
}

static int check_not_a_page(const transfer *self) {
    const char *type = NULL;
    libcurl.easy_getinfo(self->easy, CURLINFO_CONTENT_TYPE, &type);
    if (self->offered_as_file || !type || strncasecmp(type, "text/html", 9) != 0) {
        return 0;
    }
    return cubby_fail(self->error, CUBBY_NOT_FOUND,
                      "%s at %s:%u gave a web page, such as a sign-in page, in place of the file",
                      self->request->peer, self->url.host, self->url.port);
}

static size_t receive(char *bytes, size_t size, size_t count, void *user) {
    transfer *self = user;
    const http_request *request = self->request;
    cubby_text piece = {bytes, size * count};
    if (self->sink_said != 0) {
        return piece.size;
    }
    libcurl.easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &self->reply->status);
    bool refused = self->reply->status >= 300;
    if (!refused && request->wants_file && (self->sink_said = check_not_a_page(self)) < 0) {
        return 0;
    }
    int code = refused || !request->sink
                   ? cubby_buffer_append_text(&self->reply->body, piece)
                   : (self->sink_said = request->sink(request->user, piece, self->error));
    self->heard_at_ms = refused ? self->heard_at_ms : cubby_now_ms();
    return code < 0 ? 0 : piece.size;
}

/* The address is judged here, after the name is resolved, so a name cannot change in between. */
static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *to) {
    (void)purpose;
    transfer *self = user;
    if (self->guarded && !route_allows_address(&to->addr)) {
        self->blocked = true;
        return CURL_SOCKET_BAD;
    }
    int fd = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    /* Else the kernel takes megabytes at once, and a slow upload looks silent while they drain. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    return fd;
}

/* libcurl asks before each try. */
/* NOLINTNEXTLINE(readability-non-const-parameter) */
static int allow_try(void *user, char *address, char *own_address, int port, int own_port) {
    (void)address, (void)own_address, (void)port, (void)own_port;
    transfer *self = user;
    const http_request *request = self->request;
    bool is_get =
        request->method ? strcmp(request->method, "GET") == 0 : !request->json && !request->file;
    bool allowed = !self->reply->sent || is_get || request->repeatable;
    self->reply->sent = true;
    return allowed ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static int refuse_address(const transfer *self) {
    return cubby_fail(self->error, CUBBY_INVALID, "%s points to %s, which is not a public address",
                      self->request->peer, self->url.host);
}

static int set_route(transfer *self) {
    const http_request *request = self->request;
    const char *proxy = request->direct ? NULL : route_proxy(&self->url);
    if (request->public_only && proxy && !route_allows_name(self->url.host)) {
        return refuse_address(self);
    }
    self->guarded = request->public_only && !proxy;
    libcurl.easy_setopt(self->easy, CURLOPT_PROXY, proxy ?: "");
    libcurl.easy_setopt(self->easy, CURLOPT_NOPROXY, "");
    libcurl.easy_setopt(self->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    libcurl.easy_setopt(self->easy, CURLOPT_OPENSOCKETDATA, self);
    libcurl.easy_setopt(self->easy, CURLOPT_URL, request->url);
    libcurl.easy_setopt(self->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    /* A router forgets a connection that is idle for the minutes that an answer may take. */
    libcurl.easy_setopt(self->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    return 0;
}

static int start(transfer *self) {
    const http_request *request = self->request;
    self->multi = (request->public_only ? NULL : take_idle(self->client)) ?: libcurl.multi_init();
    CURL *easy = self->easy = libcurl.easy_init();
    if (!self->multi || !easy) {
        return cubby_fail_memory(self->error);
    }
    CUBBY_TRY(http_content_set(&self->content, easy, request, self->error));
    CUBBY_TRY(set_route(self));
    CUBBY_TRY(self->url.secure ? trust_set(easy, self->error) : 0);
    libcurl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "cubby/" CUBBY_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_PREREQFUNCTION, allow_try);
    libcurl.easy_setopt(easy, CURLOPT_PREREQDATA, self);
    libcurl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
    libcurl.easy_setopt(easy, CURLOPT_HEADERDATA, self);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, self);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, self->detail);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    self->heard_at_ms = cubby_now_ms();
    return libcurl.multi_add_handle(self->multi, easy) ? cubby_fail_memory(self->error) : 0;
}

/* A server that takes more of the request is not silent. */
static void note_upload(transfer *self) {
    curl_off_t uploaded = 0;
    libcurl.easy_getinfo(self->easy, CURLINFO_SIZE_UPLOAD_T, &uploaded);
    self->heard_at_ms = uploaded == self->uploaded ? self->heard_at_ms : cubby_now_ms();
    self->uploaded = uploaded;
}

/* Drives the transfer until it ends, giving how in `result`, or until waiting must. */
static int drive(transfer *self, CURLcode *result) {
    const http_request *request = self->request;
    struct curl_waitfd cancel = {.fd = cubby_cancel_fd(request->wait.cancel),
                                 .events = CURL_WAIT_POLLIN};
    for (;;) {
        int count = 0;
        CURLMcode trouble = libcurl.multi_perform(self->multi, &count);
        const CURLMsg *ended = libcurl.multi_info_read(self->multi, &count);
        if (ended) {
            *result = ended->data.result;
            return self->sink_said;
        }
        note_upload(self);
        int64_t limit_ms = self->sink_said > 0 ? LINGER_MS : request->silence_ms;
        int64_t left_ms = limit_ms > 0 ? self->heard_at_ms + limit_ms - cubby_now_ms() : INT32_MAX;
        if (left_ms <= 0) {
            return self->sink_said
                       ?: cubby_fail(self->error, CUBBY_TIMED_OUT,
                                     "%s at %s:%u is too slow: it sent nothing for %g s",
                                     request->peer, self->url.host, self->url.port,
                                     (double)limit_ms / 1000);
        }
        CUBBY_TRY(cubby_wait_check(request->wait, request->peer, self->error));
        if (trouble == CURLM_OK) {
            int wait_ms = cubby_wait_left_ms(cubby_wait_within(request->wait, left_ms));
            trouble = libcurl.multi_poll(self->multi, &cancel, cancel.fd >= 0, wait_ms, NULL);
        }
        if (trouble != CURLM_OK) {
            return cubby_fail(self->error, CUBBY_SYSTEM, "cannot call %s: %s", request->peer,
                              libcurl.multi_strerror(trouble));
        }
    }
}

static int explain(const transfer *self, CURLcode result) {
    const char *peer = self->request->peer;
    CUBBY_AUTO_VALUE cubby_value *body = cubby_string_printf("%s's reply", peer);
    CUBBY_TRY(cubby_buffer_check(&self->reply->body, cubby_as_text(body).data, self->error));
    if (self->content.unreadable) {
        return cubby_fail(self->error, CUBBY_SYSTEM, "cannot read all of the file for %s", peer);
    }
    if (self->blocked && !self->reply->sent) {
        return refuse_address(self);
    }
    if (result == CURLE_ABORTED_BY_CALLBACK) {
        self->reply->broken = "the connection closed before the answer";
        return cubby_fail(self->error, CUBBY_UNAVAILABLE, "%s at %s:%u did not answer: %s", peer,
                          self->url.host, self->url.port, self->reply->broken);
    }
    self->reply->broken = libcurl.easy_strerror(result);
    /* libcurl quotes a proxy's URL that it cannot use, with its password. */
    bool shown = *self->detail && !strstr(self->detail, "Unsupported proxy");
    return cubby_fail(self->error, CUBBY_UNAVAILABLE, "%s at %s:%u %s: %s", peer, self->url.host,
                      self->url.port,
                      self->reply->status == 0 ? "is down or cannot be reached"
                                               : "stopped before its reply was complete",
                      shown           ? self->detail
                      : *self->detail ? "the proxy's URL, in https_proxy or its kin, is not valid"
                                      : self->reply->broken);
}

static int finish(transfer *self, CURLcode result) {
    http_reply *reply = self->reply;
    curl_off_t retry_after_s = 0;
    const char *location = NULL;
    libcurl.easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    libcurl.easy_getinfo(self->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    libcurl.easy_getinfo(self->easy, CURLINFO_REDIRECT_URL, &location);
    reply->retry_after_s = retry_after_s;
    reply->location = location ? strdup(location) : NULL;
    self->answered = result == CURLE_OK || reply->status >= 300 || self->sink_said > 0;
    return self->answered ? 0 : explain(self, result);
}

int http_send(http_client *client, const http_request *request, http_reply *reply,
              cubby_error *error) {
    reply->body = cubby_buffer_init(request->max_bytes);
    reply->sent = false;
    http_url url;
    if (!http_url_parse(request->url, &url)) {
        return cubby_fail(error, CUBBY_INVALID, "%s's URL is not valid", request->peer);
    }
    CUBBY_TRY(libcurl_load(error));
    CUBBY_TRY(cubby_wait_check(request->wait, request->peer, error));
    CUBBY_CLEANUP(transfer_clear)
    transfer self = {client, request, reply, error, url};
    CURLcode result = CURLE_OK;
    CUBBY_TRY(start(&self));
    int code = drive(&self, &result);
    code = code < 0 ? code : finish(&self, result);
    if (code == CUBBY_TIMED_OUT && !request->public_only) {
        /* What silenced this connection has probably silenced the kept ones too. */
        close_idle(client);
    }
    return code;
}
