/* A request from a path's pattern, and a refusal as one of the host's codes. */
#include "tools/bot/network/web.h"

#include "tools/bot/network/events.h"
#include "tools/http/download.h"
#include "tools/http/url.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_URL_BYTES = 16 << 10,
    MAX_ANSWER_BYTES = 1 << 20,
    MAX_SAID_BYTES = 300,
    MAX_WAIT_MS = 86400 * 1000,
    SILENCE_MS = 60000,
    CALL_MS = 300000, /* But for an upload. */
};

int web_open(const web_dialect *dialect, const platform_login *login, size_t size, void **opened,
             cubby_error *error) {
    web_api *self = *opened = calloc(1, size);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (web_api){dialect, *login, login->token};
    return 0;
}

void web_close(void *user) {
    web_api *self = user;
    http_client_clear(&self->http);
    cubby_value_free(self->headers);
    free(self);
}

cubby_value *web_url(const web_api *self, const char *path, const char *const *parts) {
    cubby_buffer url = cubby_buffer_init(MAX_URL_BYTES);
    cubby_buffer_append_string(&url, self->login.url);
    for (const char *at = path; *at; at++) {
        if (*at == '%') {
            http_url_escape(&url, cubby_text_of(*parts++));
        } else if (*at == '*') {
            cubby_buffer_append_string(&url, self->login.token);
        } else {
            cubby_buffer_append(&url, at, 1);
        }
    }
    return cubby_string_take(&url);
}

/* A server in between may quote the URL or the headers. */
int web_explain(const web_dialect *dialect, const char *secret, const char *what, long status,
                const char *said, cubby_error *error) {
    const web_refusal *row = dialect->refusals;
    while (row->part && ((row->status && row->status != status) || !strstr(said, row->part))) {
        row++;
    }
    if (row->words) {
        return cubby_fail(error, row->code, "%s", row->words);
    }
    said = *secret && strstr(said, secret) ? "its words hold the token" : said;
    cubby_text head = cubby_text_head_bytes(cubby_text_of(said), MAX_SAID_BYTES);
    return cubby_fail(error, row->part ? row->code : CUBBY_REMOTE, "%s refused %s (%ld): %.*s",
                      dialect->peer, what, status, (int)head.size, head.data);
}

/* A proxy may say 400, 403 or 404 while the platform is away, so only the platform's own words can
 * make such a refusal final. */
static int refuse(const web_api *self, long status, const cubby_value *answer, cubby_error *error) {
    const web_dialect *dialect = self->dialect;
    const char *code = dialect->code_key ? cubby_get_string(answer, dialect->code_key, NULL) : "";
    const char *words = cubby_get_string(answer, dialect->words_key, "");
    if (code && (*code || *words)) {
        CUBBY_AUTO_VALUE cubby_value *said =
            cubby_string_printf("%s%s%s", code, *code && *words ? ": " : "", words);
        return web_explain(dialect, self->secret, "the request", status, cubby_as_text(said).data,
                           error);
    }
    if (status == 413) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "%s, or a proxy before it, takes nothing so large", dialect->peer);
    }
    return cubby_fail(error, status == 429 ? CUBBY_BUSY : CUBBY_REMOTE, "the answer (HTTP %ld) %s",
                      status, dialect->stranger);
}

static int64_t wait_ms_of(const web_dialect *dialect, const http_reply *reply,
                          const cubby_value *answer) {
    double asked = cubby_as_float(cubby_get_path(answer, dialect->wait_path), 0) *
                   (double)dialect->wait_unit_ms;
    return (int64_t)MAX(0,
                        MIN(asked > 0 ? asked : 1000 * (double)reply->retry_after_s, MAX_WAIT_MS));
}

static int send_request(web_api *self, const web_request *request, http_reply *reply,
                        cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = web_url(self, request->path, request->parts);
    http_file file = request->file ? *request->file : (http_file){0};
    file.fields = request->json;
    http_request http = {self->dialect->peer,
                         cubby_as_string(url, ""),
                         request->max_bytes ?: MAX_ANSWER_BYTES,
                         request->file ? wait : cubby_wait_within(wait, CALL_MS),
                         request->method,
                         self->headers,
                         request->file ? NULL : request->json,
                         request->file ? &file : NULL,
                         .repeatable = request->repeatable ||
                                       cubby_text_equals(cubby_text_of(request->method), "PUT"),
                         .silence_ms = request->silence_ms ?: SILENCE_MS};
    return http_send(&self->http, &http, reply, error);
}

int web_call_take(web_api *self, web_request request, cubby_value **answer, cubby_wait wait,
                  cubby_error *error) {
    const web_dialect *dialect = self->dialect;
    AUTO_HTTP_REPLY http_reply reply = {0};
    CUBBY_AUTO_VALUE cubby_value *unwanted = NULL;
    int code = send_request(self, &request, &reply, wait, error);
    cubby_value_free(request.json);
    answer = answer ?: &unwanted;
    cubby_value_clear(answer);
    int parsed = code ?: events_parse(&reply.body, request.event_depth, answer, error);
    if (request.unread && reply.status == 200 && !reply.broken &&
        (code == CUBBY_TOO_LARGE || (code == 0 && parsed < 0 && parsed != CUBBY_NO_MEMORY))) {
        *request.unread = reply.body;
        reply.body = (cubby_buffer){0};
    }
    CUBBY_TRY(code);
    if (reply.status == 200 && parsed < 0 && parsed != CUBBY_INVALID) {
        return cubby_error_prefix(error, "%s's answer cannot be read", dialect->peer);
    }
    if (reply.status == 200 && cubby_value_is(*answer, CUBBY_OBJECT) &&
        (!dialect->ok_key || cubby_get_bool(*answer, dialect->ok_key, false))) {
        return 0;
    }
    if (request.retry_after_ms) {
        *request.retry_after_ms = wait_ms_of(dialect, &reply, *answer);
    }
    return refuse(self, reply.status, *answer, error);
}

int web_download(web_api *self, const char *url, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error) {
    http_request request = {"the file's server",      url,          .wait = wait,
                            .headers = self->headers, .sink = sink, .user = sink_user};
    return http_download(&self->http, &request, self->login.url, error);
}
