/* Servers agree on little in their errors, so causes are told by status and by known phrases. */
#include "tools/model/refusal.h"

#include "tools/model/overflow.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>

#define QUOTE_MAX_BYTES 400

/* What an error's code or type stands for. In a stream there is no status, and OpenAI and Kimi
 * give an empty account the status of a rate limit. */
static const struct {
    const char *name;
    int64_t status;
} kinds[] = {
    {"insufficient_quota", 402},
    {"billing_error", 402},
    {"exceeded_current_quota_error", 402},
    {"rate_limit_error", 429},
    {"rate_limit_exceeded", 429},
    {"api_error", 500},
    {"server_error", 500},
    {"server_is_overloaded", 503},
    {"timeout_error", 504},
    {"overloaded_error", 529},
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

/* Gemini wraps its error in an array. */
static cubby_value *parse(cubby_text body) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(body, &parsed, NULL);
    return cubby_value_ref(cubby_value_is(parsed, CUBBY_ARRAY) ? cubby_at(parsed, 0) : parsed);
}

static const cubby_value *details_of(const cubby_value *document) {
    const cubby_value *inner = cubby_get(document, "error");
    return cubby_value_is(inner, CUBBY_OBJECT) ? inner : document;
}

static int64_t status_meant(int64_t status, const cubby_value *details) {
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        if ((status == 0 || kinds[i].status == 402) &&
            (cubby_text_equals(cubby_get_text(details, "code"), kinds[i].name) ||
             cubby_text_equals(cubby_get_text(details, "type"), kinds[i].name))) {
            return kinds[i].status;
        }
    }
    return status;
}

static bool is_overflow(int64_t status, const cubby_value *details, const char *said) {
    if (status == 429) {
        /* More than a minute's allowance, which no wait mends. */
        return strcasestr(said, "request too large") != NULL;
    }
    char kind[200];
    (void)snprintf(kind, sizeof kind, "%.90s %.90s", cubby_get_string(details, "code", ""),
                   cubby_get_string(details, "type", ""));
    return status == 413 || overflow_is_named(said) || overflow_is_named(kind);
}

/* The server's words are left out: they often repeat a part of the key. */
int refusal_explain_key(const char *secret, const char *variable, cubby_error *error) {
    bool given = secret && *secret;
    return cubby_fail(error, CUBBY_DENIED, "the model server %s (HTTP 401); %s %s",
                      given ? "refused the key" : "wants a key",
                      given      ? "check"
                      : variable ? "set"
                                 : "name its variable with",
                      variable ? variable
                      : given  ? "it"
                               : "--model-key-env, or key-env= for a fallback");
}

bool refusal_names_fields(const cubby_error *refusal) {
    return strcasestr(refusal->message, "signature") || strcasestr(refusal->message, "thinking") ||
           strcasestr(refusal->message, "reasoning") || strcasestr(refusal->message, "encrypted");
}

bool refusal_wants_reasoning(const cubby_error *refusal) {
    return strstr(refusal->message, "reasoning_content") &&
           (strstr(refusal->message, "passed back") || strcasestr(refusal->message, "missing"));
}

int refusal_explain(int64_t status, cubby_text body, const char *secret, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *outer = parse(body);
    /* OpenRouter's own message is only "Provider returned error". */
    cubby_text raw = cubby_as_text(cubby_get_path(outer, "error.metadata.raw"));
    CUBBY_AUTO_VALUE cubby_value *document = raw.size > 0 ? parse(raw) : cubby_value_ref(outer);
    const cubby_value *details = details_of(document);
    CUBBY_AUTO_BUFFER cubby_buffer quoted = cubby_buffer_init(2 * QUOTE_MAX_BYTES);
    refusal_quote(&quoted, find_message(document, raw.size > 0 ? raw : body), secret);
    const char *said = quoted.size > 0 ? quoted.data : "it gave no reason";
    status = status_meant(status ? status : cubby_get_int(details_of(outer), "code", 0), details);
    long long number = status;

    if (status == 401) {
        return refusal_explain_key(secret, NULL, error);
    }
    if (status == 402) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the model's account has no credit or quota left: %s", said);
    }
    if (is_overflow(status, details, said)) {
        return overflow_fail(cubby_get_int(details, "n_ctx", overflow_window(said)), said, error);
    }
    if (status == 403) {
        return cubby_fail(error, CUBBY_DENIED, "the model server refused the key (HTTP 403): %s",
                          said);
    }
    if (status == 408 || status == 429 || (status >= 500 && status < 600)) {
        return cubby_fail(error, CUBBY_BUSY, "the model server %s (HTTP %lld): %s",
                          status == 429 ? "is limiting requests" : "failed", number, said);
    }
    if (status == 404 || (status >= 300 && status < 400)) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the model server has no such model or address (HTTP %lld): %s; check "
                          "the model's name, the API and the URL, which usually ends in /v1",
                          number, said);
    }
    if (status >= 400 && status < 500) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the model server refused the request (HTTP %lld): %s", number, said);
    }
    return cubby_fail(error, CUBBY_REMOTE, "the model server failed while answering: %s", said);
}
