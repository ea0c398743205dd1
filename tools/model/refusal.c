/* Servers agree on little in their errors, so causes are told by status and by known phrases. */
#include "tools/model/refusal.h"

#include <cubby/encoding.h>
#include <string.h>

#define QUOTE_MAX_BYTES 400

static const char *const overflow_phrases[] = {
    "context_length_exceeded", "exceed_context_size",   "maximum context length",
    "context length exceeded", "context window",        "available context size",
    "context size has been",   "prompt is too long",    "exceeds the maximum number of tokens",
    "maximum prompt length",   "longer than the model",
};

void refusal_quote(cubby_buffer *out, cubby_text text, const char *secret) {
    size_t start = out->size;
    text = cubby_text_trim(text);
    while (text.size > 0 && out->size - start < QUOTE_MAX_BYTES && !out->failure) {
        if (secret && *secret && cubby_text_starts_with(text, secret)) {
            cubby_buffer_append_string(out, "[key]");
            text = (cubby_text){text.data + strlen(secret), text.size - strlen(secret)};
            continue;
        }
        const char *from = text.data;
        uint32_t character = cubby_text_next(&text);
        cubby_text piece = {from, (size_t)(text.data - from)};
        bool control = character < ' ' || (character >= 0x7F && character < 0xA0);
        cubby_buffer_append_utf8(out, control ? cubby_text_of(" ") : piece);
    }
    cubby_buffer_append_string(out, text.size > 0 ? "..." : "");
}

static cubby_text find_message(const cubby_value *document, cubby_text body) {
    static const char *const places[] = {"error.message", "error", "message", "detail"};
    for (size_t i = 0; i < CUBBY_COUNT(places); i++) {
        cubby_text message = cubby_as_text(cubby_get_path(document, places[i]));
        if (message.size > 0) {
            return message;
        }
    }
    return body;
}

static bool is_overflow(const cubby_value *document, const char *message) {
    const char *code = cubby_as_string(cubby_get_path(document, "error.code"), "");
    const char *type = cubby_as_string(cubby_get_path(document, "error.type"), "");
    for (size_t i = 0; i < CUBBY_COUNT(overflow_phrases); i++) {
        const char *phrase = overflow_phrases[i];
        if (strcasestr(message, phrase) || strstr(code, phrase) || strstr(type, phrase)) {
            return true;
        }
    }
    return false;
}

int refusal_explain(int64_t status, cubby_text body, const char *secret, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(body, &parsed, NULL);
    /* Gemini wraps its error in an array. */
    const cubby_value *document =
        cubby_value_is(parsed, CUBBY_ARRAY) ? cubby_at(parsed, 0) : parsed;
    CUBBY_AUTO_BUFFER cubby_buffer quoted = cubby_buffer_init(2 * QUOTE_MAX_BYTES);
    refusal_quote(&quoted, find_message(document, body), secret);
    const char *said = quoted.size > 0 ? quoted.data : "it gave no reason";
    if (status == 0) {
        status = cubby_as_int(cubby_get_path(document, "error.code"), 0);
    }
    long long number = status;

    if (status == 401) {
        /* Its words are left out: they often repeat a part of the key. */
        return cubby_fail(error, CUBBY_DENIED, "the model server %s (HTTP 401); %s OPENAI_API_KEY",
                          secret && *secret ? "refused the key" : "wants a key",
                          secret && *secret ? "check" : "set");
    }
    if (status != 429 && is_overflow(document, said)) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "Context length exceeded: %s", said);
    }
    if (status == 403) {
        return cubby_fail(error, CUBBY_DENIED, "the model server refused the key (HTTP 403): %s",
                          said);
    }
    if (status == 429 || (status >= 500 && status < 600)) {
        return cubby_fail(error, CUBBY_BUSY, "the model server %s (HTTP %lld): %s",
                          status == 429 ? "is limiting requests" : "failed", number, said);
    }
    if (status == 404 || (status >= 300 && status < 400)) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the model server has no such model or address (HTTP %lld): %s; check "
                          "the model's name and the URL, which usually ends in /v1",
                          number, said);
    }
    if (status >= 400 && status < 500) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the model server refused the request (HTTP %lld): %s", number, said);
    }
    return cubby_fail(error, CUBBY_REMOTE, "the model server failed while answering: %s", said);
}
