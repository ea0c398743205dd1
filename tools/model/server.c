/* The model behind an OpenAI-compatible server: the transfer, its deadlines and its retries. */
#include "tools/cli/libcurl.h"
#include "tools/model/kind.h"
#include "tools/model/refusal.h"
#include "tools/model/request.h"
#include "tools/model/response.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <stdatomic.h>
#include <string.h>

enum {
    MAX_ATTEMPTS = 4,
    FIRST_PAUSE_MS = 500,
    MAX_RETRY_AFTER_S = 60,
    CONNECT_TIMEOUT_MS = 15000,
    DEFAULT_SILENCE_S = 120,
    MAX_SILENCE_S = 86400,
    LINGER_MS = 100, /* After the stream's end, for the body's, which lets the connection live. */
    MAX_REFUSAL_BYTES = 64 << 10,
};

#define ENDPOINT "/chat/completions"

typedef struct server {
    model kind;
    char *url;
    char *place; /* HOST:PORT, for messages: the rest of a URL may hold secrets. */
    char *name;
    char *key;
    bool loopback;
    struct curl_slist *headers;
    CURLM *_Atomic idle; /* Holds the last call's connection for the next. */
} server;

typedef struct transfer {
    server *owner;
    CURLM *multi;
    CURL *easy;
    response body;
    cubby_buffer refusal;
    int64_t heard_at_ms;
    int failure;
    cubby_error *error;
    char detail[CURL_ERROR_SIZE];
} transfer;

static void transfer_clear(transfer *attempt) {
    if (attempt->multi && attempt->easy) {
        libcurl.multi_remove_handle(attempt->multi, attempt->easy);
    }
    libcurl.easy_cleanup(attempt->easy);
    libcurl.multi_cleanup(atomic_exchange(&attempt->owner->idle, attempt->multi));
    response_clear(&attempt->body);
    cubby_buffer_clear(&attempt->refusal);
}

static long transfer_status(const transfer *attempt) {
    long status = 0;
    libcurl.easy_getinfo(attempt->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t receive(char *bytes, size_t size, size_t count, void *user) {
    transfer *attempt = user;
    cubby_text text = {bytes, size * count};
    if (transfer_status(attempt) >= 300) {
        return cubby_buffer_append_text(&attempt->refusal, text) < 0 ? 0 : text.size;
    }
    bool was_done = attempt->body.done;
    attempt->failure = response_feed(&attempt->body, text, attempt->error);
    if (!was_done) {
        attempt->heard_at_ms = cubby_now_ms();
    }
    return attempt->failure < 0 ? 0 : text.size;
}

static int transfer_start(transfer *attempt, cubby_text body) {
    const server *self = attempt->owner;
    attempt->multi = atomic_exchange(&attempt->owner->idle, NULL);
    attempt->multi = attempt->multi ? attempt->multi : libcurl.multi_init();
    CURL *easy = attempt->easy = libcurl_handle_new();
    if (!attempt->multi || !easy) {
        return cubby_fail_memory(attempt->error);
    }
    libcurl.easy_setopt(easy, CURLOPT_URL, self->url);
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "cubby/" CUBBY_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, body.data);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, attempt);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, attempt->detail);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    if (self->loopback) {
        libcurl.easy_setopt(easy, CURLOPT_NOPROXY, "*");
    }
    attempt->heard_at_ms = cubby_now_ms();
    return libcurl.multi_add_handle(attempt->multi, easy) ? cubby_fail_memory(attempt->error) : 0;
}

static int64_t silence_limit_ms(const model_call *call) {
    double seconds = cubby_as_float(cubby_get(call->request, "timeout"), 0);
    seconds = seconds <= 0 ? DEFAULT_SILENCE_S : seconds > MAX_SILENCE_S ? MAX_SILENCE_S : seconds;
    return (int64_t)(seconds * 1000);
}

/* Drives the transfer until it ends, giving how in `result`, or until waiting must. */
static int transfer_run(transfer *attempt, const model_call *call, CURLcode *result) {
    struct curl_waitfd cancel = {.fd = cubby_cancel_fd(call->wait.cancel),
                                 .events = CURL_WAIT_POLLIN};
    for (;;) {
        int count = 0;
        CURLMcode trouble = libcurl.multi_perform(attempt->multi, &count);
        const CURLMsg *ended = libcurl.multi_info_read(attempt->multi, &count);
        if (ended) {
            *result = ended->data.result;
            return attempt->failure;
        }
        int64_t limit_ms = attempt->body.done ? LINGER_MS : silence_limit_ms(call);
        int64_t left_ms = attempt->heard_at_ms + limit_ms - cubby_now_ms();
        if (left_ms <= 0) {
            return attempt->body.done
                       ? 0
                       : cubby_fail(attempt->error, CUBBY_TIMED_OUT,
                                    "the model server at %s is too slow: it sent nothing for %g s",
                                    attempt->owner->place, (double)limit_ms / 1000);
        }
        CUBBY_TRY(cubby_wait_check(call->wait, "the model server", attempt->error));
        if (trouble == CURLM_OK) {
            trouble = libcurl.multi_poll(attempt->multi, &cancel, cancel.fd >= 0,
                                         cubby_wait_left_ms(cubby_wait_within(call->wait, left_ms)),
                                         NULL);
        }
        if (trouble != CURLM_OK) {
            return cubby_fail(attempt->error, CUBBY_SYSTEM, "cannot call the model server: %s",
                              libcurl.multi_strerror(trouble));
        }
    }
}

static int try_once(server *self, const model_call *call, cubby_text body, completion *reply,
                    curl_off_t *retry_after_s, cubby_error *error) {
    CUBBY_CLEANUP(transfer_clear)
    transfer attempt = {.owner = self,
                        .body = response_init(reply),
                        .refusal = cubby_buffer_init(MAX_REFUSAL_BYTES),
                        .error = error};
    CURLcode result = CURLE_OK;
    CUBBY_TRY(transfer_start(&attempt, body));
    CUBBY_TRY(transfer_run(&attempt, call, &result));
    long status = transfer_status(&attempt);
    if (status >= 300) {
        libcurl.easy_getinfo(attempt.easy, CURLINFO_RETRY_AFTER, retry_after_s);
        return refusal_explain(status, cubby_buffer_text(&attempt.refusal), self->key, error);
    }
    if (result != CURLE_OK && !attempt.body.done && !reply->finish_reason) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the model server at %s %s: %s", self->place,
                          status == 0 ? "is down or cannot be reached"
                                      : "stopped before its reply was complete",
                          *attempt.detail ? attempt.detail : libcurl.easy_strerror(result));
    }
    return response_end(&attempt.body, error);
}

static int server_stream(model *kind, const model_call *call, model_sink sink, void *user,
                         cubby_error *error) {
    server *self = (server *)kind;
    CUBBY_AUTO_VALUE cubby_value *request = request_body(call->request, self->name);
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(4 * CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&body, request, error));
    for (int attempt = 1;; attempt++) {
        AUTO_COMPLETION completion reply = {
            .sink = sink,
            .user = user,
            .remove_think = cubby_get_bool(call->request, "remove_think", false),
            .secret = self->key};
        curl_off_t asked_s = 0;
        cubby_error why;
        int code = try_once(self, call, cubby_buffer_text(&body), &reply, &asked_s, &why);
        if (code == 0) {
            return 0;
        }
        if (code != CUBBY_BUSY || reply.has_output) {
            return cubby_fail(error, code == CUBBY_BUSY ? CUBBY_REMOTE : code, "%s", why.message);
        }
        if (asked_s > MAX_RETRY_AFTER_S) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s; it asks for a wait of %lld s",
                              why.message, (long long)asked_s);
        }
        int64_t pause_ms = asked_s > 0 ? asked_s * 1000 : FIRST_PAUSE_MS << (attempt - 1);
        if (attempt == MAX_ATTEMPTS || pause_ms >= cubby_wait_left_ms(call->wait)) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s (attempts: %d)", why.message, attempt);
        }
        cubby_log(CUBBY_LOG_INFO, "%s; trying again in %g s", why.message, (double)pause_ms / 1000);
        CUBBY_TRY(cubby_wait_sleep(call->wait, pause_ms, "the model server", error));
    }
}

static void server_close(model *kind) {
    server *self = (server *)kind;
    libcurl.multi_cleanup(self->idle);
    libcurl.slist_free_all(self->headers);
    free(self->url);
    free(self->place);
    free(self->name);
    free(self->key);
    free(self);
}

static void url_clear(CURLU **url) {
    libcurl.url_cleanup(*url);
}

/* A part of the URL from malloc, or NULL. */
static char *url_part(CURLU *url, CURLUPart which, unsigned flags) {
    char *part = NULL;
    char *copy = libcurl.url_get(url, which, &part, flags) == CURLUE_OK ? strdup(part) : NULL;
    libcurl.free(part);
    return copy;
}

static int set_address(server *self, const char *base, cubby_error *error) {
    CUBBY_CLEANUP(url_clear) CURLU *url = libcurl.url();
    bool web = strncasecmp(base, "http://", 7) == 0 || strncasecmp(base, "https://", 8) == 0;
    if (!web || libcurl.url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the model's URL is not valid; it should look like "
                          "http://127.0.0.1:11434/v1");
    }
    CUBBY_AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    CUBBY_AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    CUBBY_AUTO_FREE char *path = url_part(url, CURLUPART_PATH, 0);
    if (!host || !port || !path) {
        return cubby_fail_memory(error);
    }
    for (size_t end = strlen(path); end > 0 && path[end - 1] == '/'; end--) {
        path[end - 1] = '\0';
    }
    CUBBY_AUTO_VALUE cubby_value *whole = cubby_string_printf(
        "%s%s", path, cubby_text_ends_with(cubby_text_of(path), ENDPOINT) ? "" : ENDPOINT);
    CUBBY_AUTO_VALUE cubby_value *place = cubby_string_printf("%s:%s", host, port);
    libcurl.url_set(url, CURLUPART_PATH, cubby_as_string(whole, ENDPOINT), 0);
    self->url = url_part(url, CURLUPART_URL, 0);
    self->place = strdup(cubby_as_string(place, host));
    self->loopback = strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0 ||
                     strcmp(host, "[::1]") == 0;
    return self->url && self->place ? 0 : cubby_fail_memory(error);
}

static int add_header(server *self, const char *name, const char *value, cubby_error *error) {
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

static int server_set_up(server *self, const model_server *settings, cubby_error *error) {
    cubby_text key = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(settings->key)));
    for (size_t i = 0; i < key.size; i++) {
        if ((unsigned char)key.data[i] < ' ' || (unsigned char)key.data[i] > '~') {
            return cubby_fail(error, CUBBY_INVALID,
                              "the model's key holds a line break or a character that is not "
                              "ASCII; check OPENAI_API_KEY");
        }
    }
    self->key = strndup(key.size > 0 ? key.data : "", key.size);
    self->name = strdup(settings->name ? settings->name : "");
    if (!self->key || !self->name) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(set_address(self, settings->url ? settings->url : "", error));
    CUBBY_TRY(add_header(self, "Content-Type: ", "application/json", error));
    /* Without this, curl waits for a "100 Continue" before a large body. */
    CUBBY_TRY(add_header(self, "Expect:", "", error));
    return key.size > 0 ? add_header(self, "Authorization: Bearer ", self->key, error) : 0;
}

int model_open_server(const model_server *settings, model **opened, cubby_error *error) {
    CUBBY_TRY(libcurl_load(error));
    server *self = calloc(1, sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    self->kind = (model){server_stream, server_close};
    int code = server_set_up(self, settings, error);
    if (code < 0) {
        server_close(&self->kind);
        return code;
    }
    *opened = &self->kind;
    return 0;
}
