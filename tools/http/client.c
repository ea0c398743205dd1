/* libcurl is driven by hand, so that a cancel or a silence ends a request at once. */
#include "tools/http/client.h"

#include "system/thread.h"
#include "tools/http/libcurl.h"
#include "tools/http/url.h"

#include <cubby/encoding.h>
#include <stdatomic.h>
#include <string.h>

#define MAX_JSON_BYTES (4 * CUBBY_MAX_MESSAGE_BYTES)

enum {
    CONNECT_TIMEOUT_MS = 15000,
    LINGER_MS =
        100, /* After the sink is done, for the body's end, which lets the connection live. */
};

typedef struct transfer {
    http_client *client;
    const http_request *request;
    http_reply *reply;
    cubby_error *error;
    http_url url;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    curl_mime *form;
    cubby_buffer json;
    int64_t heard_at_ms;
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

void http_client_clear(http_client *self) {
    if (atomic_exchange(&self->has_loader, false)) {
        pthread_join(self->loader, NULL);
    }
    CURLM *idle = atomic_exchange(&self->idle, NULL);
    if (idle) {
        libcurl.multi_cleanup(idle);
    }
}

void http_reply_clear(http_reply *self) {
    cubby_buffer_clear(&self->body);
}

static void transfer_clear(transfer *self) {
    if (self->multi && self->easy) {
        libcurl.multi_remove_handle(self->multi, self->easy);
    }
    libcurl.easy_cleanup(self->easy);
    libcurl.multi_cleanup(atomic_exchange(&self->client->idle, self->multi));
    libcurl.slist_free_all(self->headers);
    libcurl.mime_free(self->form);
    cubby_buffer_clear(&self->json);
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
    int code = refused || !request->sink
                   ? cubby_buffer_append_text(&self->reply->body, piece)
                   : (self->sink_said = request->sink(request->user, piece, self->error));
    self->heard_at_ms = refused ? self->heard_at_ms : cubby_now_ms();
    return code < 0 ? 0 : piece.size;
}

static int add_header(transfer *self, cubby_text line) {
    if (strcspn(line.data, "\r\n") != line.size) {
        return cubby_fail(self->error, CUBBY_INVALID, "a header for %s holds a line break",
                          self->request->peer);
    }
    struct curl_slist *longer = libcurl.slist_append(self->headers, line.data);
    self->headers = longer ? longer : self->headers;
    return longer ? 0 : cubby_fail_memory(self->error);
}

static int set_json(transfer *self, const cubby_value *json) {
    CUBBY_TRY(cubby_json_write(&self->json, json, self->error));
    libcurl.easy_setopt(self->easy, CURLOPT_POSTFIELDS, self->json.data);
    libcurl.easy_setopt(self->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)self->json.size);
    CUBBY_TRY(add_header(self, cubby_text_of("Content-Type: application/json")));
    /* Without this, curl waits for a "100 Continue" before a large body. */
    return add_header(self, cubby_text_of("Expect:"));
}

static int set_file(transfer *self, const http_file *file) {
    self->form = libcurl.mime_init(self->easy);
    curl_mimepart *part = libcurl.mime_addpart(self->form);
    if (libcurl.mime_name(part, file->field) != CURLE_OK ||
        libcurl.mime_filename(part, file->name) != CURLE_OK ||
        libcurl.mime_data(part, file->content.data, file->content.size) != CURLE_OK) {
        return cubby_fail_memory(self->error);
    }
    libcurl.easy_setopt(self->easy, CURLOPT_MIMEPOST, self->form);
    return 0;
}

static void set_route(transfer *self) {
    const char *host = self->url.host, *authorities = getenv("SSL_CERT_FILE");
    if (self->request->direct || strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0 ||
        strcmp(host, "[::1]") == 0) {
        libcurl.easy_setopt(self->easy, CURLOPT_NOPROXY, "*");
    }
    if (authorities && *authorities) {
        libcurl.easy_setopt(self->easy, CURLOPT_CAINFO, authorities);
    }
    libcurl.easy_setopt(self->easy, CURLOPT_URL, self->request->url);
    libcurl.easy_setopt(self->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    /* A router forgets a connection that is idle for the minutes that an answer may take. */
    libcurl.easy_setopt(self->easy, CURLOPT_TCP_KEEPALIVE, 1L);
}

static int start(transfer *self) {
    const http_request *request = self->request;
    self->multi = atomic_exchange(&self->client->idle, NULL) ?: libcurl.multi_init();
    CURL *easy = self->easy = libcurl.easy_init();
    if (!self->multi || !easy || (request->headers && cubby_value_failed(request->headers))) {
        return cubby_fail_memory(self->error);
    }
    for (size_t i = 0; i < cubby_count(request->headers); i++) {
        CUBBY_TRY(add_header(self, cubby_as_text(cubby_at(request->headers, i))));
    }
    CUBBY_TRY(request->json ? set_json(self, request->json) : 0);
    CUBBY_TRY(request->file ? set_file(self, request->file) : 0);
    set_route(self);
    libcurl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "cubby/" CUBBY_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, self);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, self->detail);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    self->heard_at_ms = cubby_now_ms();
    return libcurl.multi_add_handle(self->multi, easy) ? cubby_fail_memory(self->error) : 0;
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

int http_send(http_client *client, const http_request *request, http_reply *reply,
              cubby_error *error) {
    reply->body = cubby_buffer_init(request->max_bytes);
    http_url url;
    if (!http_url_parse(request->url, &url)) {
        return cubby_fail(error, CUBBY_INVALID, "%s's URL is not valid", request->peer);
    }
    CUBBY_TRY(libcurl_load(error));
    CUBBY_TRY(cubby_wait_check(request->wait, request->peer, error));
    CUBBY_CLEANUP(transfer_clear)
    transfer self = {client, request, reply, error, url, .json = cubby_buffer_init(MAX_JSON_BYTES)};
    CURLcode result = CURLE_OK;
    CUBBY_TRY(start(&self));
    CUBBY_TRY(drive(&self, &result));
    curl_off_t retry_after_s = 0;
    libcurl.easy_getinfo(self.easy, CURLINFO_RESPONSE_CODE, &reply->status);
    libcurl.easy_getinfo(self.easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    reply->retry_after_s = retry_after_s;
    bool answered = result == CURLE_OK || reply->status >= 300 || self.sink_said > 0;
    return answered ? 0 : explain(&self, result);
}
