/* libcurl is driven by hand, so that a cancel or a silence ends a request at once. */
#include "tools/http/transfer.h"

#include <cubby/encoding.h>
#include <stdatomic.h>

enum {
    CONNECT_TIMEOUT_MS = 15000,
    LINGER_MS = 100, /* After the stream's end, for the body's, which lets the connection live. */
    MAX_REFUSAL_BYTES = 64 << 10,
};

typedef struct running {
    connection *server;
    transfer *asked;
    CURLM *multi;
    CURL *easy;
    int64_t heard_at_ms;
    int failure;
    cubby_error *error;
    char detail[CURL_ERROR_SIZE];
} running;

static int add_header(connection *self, const char *name, const char *value, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *line = cubby_string_printf("%s%s", name, value);
    struct curl_slist *longer = cubby_value_failed(line)
                                    ? NULL
                                    : libcurl.slist_append(self->headers, cubby_as_text(line).data);
    if (!longer) {
        return cubby_fail_memory(error);
    }
    self->headers = longer;
    return 0;
}

int connection_set_key(connection *self, const char *key, cubby_error *error) {
    const dialect *spoken = self->address.dialect;
    CUBBY_TRY(add_header(self, "Content-Type: ", "application/json", error));
    /* Without this, curl waits for a "100 Continue" before a large body. */
    CUBBY_TRY(add_header(self, "Expect:", "", error));
    if (spoken->header) {
        CUBBY_TRY(add_header(self, spoken->header, "", error));
    }
    if (*key && spoken->key_header) {
        CUBBY_TRY(add_header(self, spoken->key_header, key, error));
    }
    /* Servers that borrow a provider's API often keep their own way to take a key. */
    bool bearer = !spoken->key_header || self->address.provider != spoken;
    return *key && bearer ? add_header(self, "Authorization: Bearer ", key, error) : 0;
}

void connection_clear(connection *self) {
    if (self->headers) {
        libcurl.multi_cleanup(self->idle);
        libcurl.slist_free_all(self->headers);
    }
    address_clear(&self->address);
}

void transfer_clear(transfer *self) {
    cubby_buffer_clear(&self->text);
}

static void running_clear(running *run) {
    if (run->multi && run->easy) {
        libcurl.multi_remove_handle(run->multi, run->easy);
    }
    libcurl.easy_cleanup(run->easy);
    libcurl.multi_cleanup(atomic_exchange(&run->server->idle, run->multi));
}

static bool is_over(const transfer *asked) {
    return asked->stream && asked->stream->done;
}

static size_t receive(char *bytes, size_t size, size_t count, void *user) {
    running *run = user;
    transfer *asked = run->asked;
    cubby_text text = {bytes, size * count};
    libcurl.easy_getinfo(run->easy, CURLINFO_RESPONSE_CODE, &asked->status);
    if (asked->status >= 300 || !asked->stream) {
        return cubby_buffer_append_text(&asked->text, text) < 0 ? 0 : text.size;
    }
    bool was_over = is_over(asked);
    run->failure = response_feed(asked->stream, text, run->error);
    if (!was_over) {
        run->heard_at_ms = cubby_now_ms();
    }
    return run->failure < 0 ? 0 : text.size;
}

static int start(running *run, cubby_text body) {
    run->multi = atomic_exchange(&run->server->idle, NULL);
    run->multi = run->multi ? run->multi : libcurl.multi_init();
    CURL *easy = run->easy = libcurl_handle_new();
    if (!run->multi || !easy) {
        return cubby_fail_memory(run->error);
    }
    libcurl.easy_setopt(easy, CURLOPT_URL, cubby_as_string(run->asked->url, ""));
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, run->server->headers);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "cubby/" CUBBY_VERSION);
    if (body.size > 0) {
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, body.data);
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    }
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, run);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, run->detail);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    /* A router forgets a connection that is idle for the minutes that a first token may take. */
    libcurl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    if (run->server->address.loopback) {
        libcurl.easy_setopt(easy, CURLOPT_NOPROXY, "*");
    }
    run->heard_at_ms = cubby_now_ms();
    return libcurl.multi_add_handle(run->multi, easy) ? cubby_fail_memory(run->error) : 0;
}

/* Drives the transfer until it ends, giving how in `result`, or until waiting must. */
static int drive(running *run, CURLcode *result) {
    const transfer *asked = run->asked;
    struct curl_waitfd cancel = {.fd = cubby_cancel_fd(asked->wait.cancel),
                                 .events = CURL_WAIT_POLLIN};
    for (;;) {
        int count = 0;
        CURLMcode trouble = libcurl.multi_perform(run->multi, &count);
        const CURLMsg *ended = libcurl.multi_info_read(run->multi, &count);
        if (ended) {
            *result = ended->data.result;
            return run->failure;
        }
        int64_t limit_ms = is_over(asked) ? LINGER_MS : asked->silence_ms;
        int64_t left_ms = run->heard_at_ms + limit_ms - cubby_now_ms();
        if (left_ms <= 0) {
            return is_over(asked)
                       ? 0
                       : cubby_fail(run->error, CUBBY_TIMED_OUT,
                                    "the model server at %s is too slow: it sent nothing for %g s",
                                    cubby_as_text(run->server->address.place).data,
                                    (double)limit_ms / 1000);
        }
        CUBBY_TRY(cubby_wait_check(asked->wait, "the model server", run->error));
        if (trouble == CURLM_OK) {
            int wait_ms = cubby_wait_left_ms(cubby_wait_within(asked->wait, left_ms));
            trouble = libcurl.multi_poll(run->multi, &cancel, cancel.fd >= 0, wait_ms, NULL);
        }
        if (trouble != CURLM_OK) {
            return cubby_fail(run->error, CUBBY_SYSTEM, "cannot call the model server: %s",
                              libcurl.multi_strerror(trouble));
        }
    }
}

int transfer_run(connection *server, transfer *self, cubby_error *error) {
    self->text = cubby_buffer_init(self->stream ? MAX_REFUSAL_BYTES : 4 * CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES);
    if (self->body) {
        CUBBY_TRY(cubby_json_write(&body, self->body, error));
    }
    CUBBY_CLEANUP(running_clear) running run = {.server = server, .asked = self, .error = error};
    CURLcode result = CURLE_OK;
    CUBBY_TRY(start(&run, cubby_buffer_text(&body)));
    CUBBY_TRY(drive(&run, &result));
    libcurl.easy_getinfo(run.easy, CURLINFO_RESPONSE_CODE, &self->status);
    libcurl.easy_getinfo(run.easy, CURLINFO_RETRY_AFTER, &self->retry_after_s);
    if (result == CURLE_OK || self->status >= 300 || is_over(self) ||
        (self->stream && self->stream->reply->finish_reason)) {
        return 0;
    }
    return cubby_fail(error, CUBBY_UNAVAILABLE, "the model server at %s %s: %s",
                      cubby_as_text(server->address.place).data,
                      self->status == 0 ? "is down or cannot be reached"
                                        : "stopped before its reply was complete",
                      *run.detail ? run.detail : libcurl.easy_strerror(result));
}
