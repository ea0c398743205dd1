/* Requests to the homeserver, and its refusals as the host's codes. */
#include "tools/bot/platforms/matrix/api.h"

#include "tools/bot/platforms/matrix/event.h"
#include "tools/http/url.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_URL_BYTES = 16 << 10,
    MAX_REPLY_BYTES = 1 << 20,
    MAX_PAGE_BYTES = 16 << 20, /* 20 events, each with two bundled in it, at their largest. */
    SILENCE_MS = 60000,
    CALL_MS = 300000,
};

cubby_value *matrix_url(const matrix *self, const matrix_request *request) {
    cubby_buffer url = cubby_buffer_init(MAX_URL_BYTES);
    cubby_buffer_printf(&url, "%s/_matrix", self->login.url);
    const char *const *part = request->parts;
    for (const char *at = request->path; *at; at++) {
        if (*at == '%') {
            http_url_escape(&url, cubby_text_of(*part++));
        } else {
            cubby_buffer_append(&url, at, 1);
        }
    }
    return cubby_string_take(&url);
}

/* A proxy may say 400, 403 or 404 while the homeserver is away, so those need Matrix's own code. */
static int code_of(long status, const char *errcode) {
    bool is_closed = !strcmp(errcode, "M_FORBIDDEN") || !strcmp(errcode, "M_NOT_FOUND");
    return status == 429                                          ? CUBBY_BUSY
           : status == 413                                        ? CUBBY_TOO_LARGE
           : status == 401 && !strcmp(errcode, "M_UNKNOWN_TOKEN") ? CUBBY_DENIED
           : status < 500 && is_closed                            ? CUBBY_NOT_FOUND
           : status == 400 && *errcode                            ? CUBBY_INVALID
                                                                  : CUBBY_REMOTE;
}

static int refusal(const matrix *self, long status, const cubby_value *body, cubby_error *error) {
    const char *errcode = cubby_get_string(body, "errcode", "");
    const char *words = cubby_get_string(body, "error", "");
    int code = code_of(status, errcode);
    if (code == CUBBY_DENIED) {
        return cubby_fail(error, code,
                          MATRIX_PEER " does not take the access token (M_UNKNOWN_TOKEN): %s. Log "
                                      "the bot in again for a token that lasts",
                          cubby_get_bool(body, "soft_logout", false)
                              ? "it has expired"
                              : "it is mistyped, or its session was logged out");
    }
    if (!*errcode || strstr(errcode, self->login.token) || strstr(words, self->login.token)) {
        return cubby_fail(error, code, MATRIX_PEER " gave HTTP status %ld%s", status,
                          status == 413 ? ": it, or a proxy before it, takes nothing so large"
                          : *errcode    ? ""
                                        : ", and no Matrix reply");
    }
    return cubby_fail(error, code, MATRIX_PEER " refused with %ld %.60s: %.300s", status, errcode,
                      words);
}

int matrix_call(matrix *self, const matrix_request *request, cubby_value **reply, cubby_wait wait,
                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = matrix_url(self, request);
    http_request http = {MATRIX_PEER,
                         cubby_as_string(url, ""),
                         request->max_bytes ?: MAX_REPLY_BYTES,
                         request->file ? wait : cubby_wait_within(wait, CALL_MS),
                         request->method,
                         self->headers,
                         request->json,
                         request->file,
                         .repeatable = strcmp(request->method, "PUT") == 0,
                         .silence_ms = request->silence_ms ?: SILENCE_MS};
    AUTO_HTTP_REPLY http_reply got = {0};
    CUBBY_TRY(http_send(&self->http, &http, &got, error));
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    int code = matrix_json_parse(&got.body, request->event_depth ?: CUBBY_MAX_DEPTH, &body, error);
    if (got.status == 200 && code < 0 && code != CUBBY_INVALID) {
        return cubby_error_prefix(error, MATRIX_PEER "'s reply cannot be read");
    }
    if (got.status != 200 || !cubby_value_is(body, CUBBY_OBJECT)) {
        if (request->retry_after_ms) {
            int64_t header_ms = MIN(got.retry_after_s, INT32_MAX) * 1000;
            *request->retry_after_ms = MAX(0, cubby_get_int(body, "retry_after_ms", header_ms));
        }
        return refusal(self, got.status, body, error);
    }
    if (reply) {
        *reply = CUBBY_MOVE(body);
    }
    return 0;
}

static const char *known_id(matrix *self, const cubby_value *learnt) {
    CUBBY_LOCK(&self->lock);
    if (!self->bot_id && cubby_as_string(learnt, "")[0] == '@') {
        self->bot_id = cubby_value_ref(learnt);
    }
    return cubby_as_string(self->bot_id, NULL);
}

int matrix_identify(matrix *self, const char **bot_id, cubby_wait wait, cubby_error *error) {
    if ((*bot_id = known_id(self, NULL))) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *who = NULL;
    CUBBY_TRY(matrix_call(self, &(matrix_request){"GET", "/client/v3/account/whoami"}, &who, wait,
                          error));
    *bot_id = known_id(self, cubby_get(who, "user_id"));
    return *bot_id ? 0 : cubby_fail(error, CUBBY_REMOTE, MATRIX_PEER " did not name the bot");
}

int matrix_get_event(matrix *self, const char *room, const char *id, cubby_value **event,
                     cubby_wait wait, cubby_error *error) {
    matrix_request request = {"GET", MATRIX_ROOM "/event/%", {room, id}, .event_depth = 1};
    return matrix_call(self, &request, event, wait, error);
}

int matrix_get_page(matrix *self, const char *room, const char *filter, const char *from,
                    const char *to, cubby_value **page, cubby_wait wait, cubby_error *error) {
#define PAGE MATRIX_ROOM "/messages?dir=b&limit=20&filter=%"
    const char *path = !from ? PAGE : !to ? PAGE "&from=%" : PAGE "&from=%&to=%";
    matrix_request request = {
        "GET", path, {room, filter, from, to}, .event_depth = 3, .max_bytes = MAX_PAGE_BYTES};
    return matrix_call(self, &request, page, wait, error);
}

int matrix_read_upload_limit(matrix *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *config = NULL;
    CUBBY_TRY(matrix_call(self, &(matrix_request){"GET", "/client/v1/media/config"}, &config, wait,
                          error));
    self->max_upload_bytes = MAX(0, cubby_get_int(config, "m.upload.size", 0));
    return 0;
}
