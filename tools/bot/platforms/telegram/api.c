/* Calls and downloads. The token is in every URL, so no URL may reach a message. */
#include "tools/bot/platforms/telegram/api.h"

#include "tools/http/download.h"
#include "tools/http/url.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define MAX_ANSWER_BYTES ((size_t)1 << 20) /* Twice the largest update that Telegram keeps. */
#define MAX_URL_BYTES 8192
#define MAX_RETRY_AFTER_S 86400

/* The first that fits. Without `words` of ours, Telegram's are clear enough. */
static const struct refusal {
    int64_t status;
    const char *part;
    int code;
    const char *words;
} refusals[] = {
    {400, "is not modified", 0},
    {400, "too big", CUBBY_TOO_LARGE},
    {400, "too long", CUBBY_TOO_LARGE},
    {400, "not found", CUBBY_NOT_FOUND},
    {400, "upgraded to a supergroup", CUBBY_UNAVAILABLE},
    {400, "temporarily unavailable", CUBBY_UNAVAILABLE},
    {400, "", CUBBY_INVALID},
    {401, "", CUBBY_DENIED,
     "Telegram does not know this token (401 Unauthorized). It is mistyped, or was revoked. "
     "Send /token to @BotFather to see the right one"},
    {403, "", CUBBY_NOT_FOUND},
    {409, "ebhook", CUBBY_BUSY, TELEGRAM_HAS_WEBHOOK},
    {409, "", CUBBY_BUSY,
     "another program is polling with the same token (409 Conflict). Stop it, or give each "
     "program a bot of its own"},
    {413, "", CUBBY_TOO_LARGE},
    {429, "", CUBBY_BUSY},
};

void telegram_call_clear(telegram_call *call) {
    cubby_value_clear(&call->fields);
    cubby_value_clear(&call->answer);
    http_reply_clear(&call->reply);
}

/* A server in between may quote the URL. What it refuses, Telegram may still take later. */
static int explain(const telegram *self, const telegram_call *call, cubby_error *error) {
    const char *said = cubby_get_string(call->answer, "description", NULL);
    long status = call->reply.status;
    if (!said) {
        return cubby_fail(error, status == 413 ? CUBBY_TOO_LARGE : CUBBY_UNAVAILABLE,
                          "the answer to %s (HTTP %ld) is not one of Telegram's Bot API",
                          call->method, status);
    }
    const struct refusal *found = refusals, *end = refusals + CUBBY_COUNT(refusals);
    while (found < end && (found->status != status || !strstr(said, found->part))) {
        found++;
    }
    if (found < end && found->words) {
        return cubby_fail(error, found->code, "%s", found->words);
    }
    return cubby_fail(error, found < end ? found->code : CUBBY_UNAVAILABLE,
                      "Telegram refused %s (%ld): %.300s", call->method, status,
                      strstr(said, strchr(self->token, ':') + 1) ? "its words hold the token"
                                                                 : said);
}

int telegram_ask(telegram *self, telegram_call *call, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url =
        cubby_string_printf("%s/bot%s/%s", self->url, self->token, call->method);
    http_file file = call->file ? *call->file : (http_file){0};
    file.fields = call->fields;
    http_request request = {"Telegram",
                            cubby_as_string(url, ""),
                            MAX_ANSWER_BYTES,
                            wait,
                            .json = call->file ? NULL : call->fields,
                            .file = call->file ? &file : NULL,
                            .repeatable = !call->adds_message,
                            .silence_ms = call->silence_ms ?: TELEGRAM_SILENCE_MS};
    CUBBY_TRY(http_send(&self->client, &request, &call->reply, error));
    if (cubby_json_parse(cubby_buffer_text(&call->reply.body), &call->answer, error) ==
        CUBBY_NO_MEMORY) {
        return CUBBY_NO_MEMORY;
    }
    call->result = cubby_get(call->answer, "result");
    call->parameters = cubby_get(call->answer, "parameters");
    int64_t wait_s = cubby_get_int(call->parameters, "retry_after", call->reply.retry_after_s);
    call->retry_after_ms = MAX(0, MIN(wait_s, MAX_RETRY_AFTER_S)) * 1000;
    return cubby_get_bool(call->answer, "ok", false) ? 0 : explain(self, call, error);
}

int telegram_fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                   cubby_wait wait, cubby_error *error) {
    telegram *self = user;
    AUTO_CALL telegram_call call = {"getFile",
                                    CUBBY_OBJECT_OF({"file_id", cubby_value_ref(remote)})};
    CUBBY_TRY(telegram_ask(self, &call, wait, error));
    const char *path = cubby_get_string(call.result, "file_path", "");
    if (!*path || *path == '/' || strstr(path, "..")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "Telegram gave no path that it can be downloaded from");
    }
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(MAX_URL_BYTES);
    cubby_buffer_printf(&url, "%s/file/bot%s", self->url, self->token);
    for (cubby_text part; *path; path += part.size + (path[part.size] == '/')) {
        part = (cubby_text){path, strcspn(path, "/")};
        cubby_buffer_append_string(&url, "/");
        http_url_escape(&url, part);
    }
    CUBBY_TRY(cubby_buffer_check(&url, "its address", error));
    http_request request = {"Telegram", url.data,     MAX_ANSWER_BYTES,
                            wait,       .sink = sink, .user = sink_user};
    return http_download(&self->client, &request, self->url, error);
}
