/* The model behind a server: what is tried, and what is tried again. */
#include "tools/model/kind.h"
#include "tools/model/ollama.h"
#include "tools/model/refusal.h"
#include "tools/model/response.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

enum {
    MAX_ATTEMPTS = 4,
    FIRST_PAUSE_MS = 500,
    MAX_RETRY_AFTER_S = 60,
    DEFAULT_SILENCE_S = 1800, /* On a CPU, the first token comes after all of the prompt is read. */
    MAX_SILENCE_S = 86400,
    MAX_REFUSAL_BYTES = 64 << 10,
    ORIGIN_DIGITS = 12,
};

typedef struct server {
    model kind;
    address address;
    cubby_value *headers;
    http_client client;
    ollama ollama;
    _Atomic bool wants_reasoning; /* Also in messages that another model, or the plugin, wrote. */
    cubby_value *name, *key, *key_variable, *reasoning, *fields;
    char origin[CUBBY_SHA256_HEX_SIZE];
} server;

typedef struct attempt {
    const model_call *call;
    model_sink sink;
    void *user;
    bool plain;  /* The server refused the private fields that it had given. */
    bool filled; /* Every answer in the request has reasoning, if only a blank. */

    int64_t retry_after_s;
    bool has_output;
    bool fields_refused, reasoning_missed;
    cubby_value *held; /* If not NULL, the items that the sink gets once the reply is whole. */
} attempt;

static int64_t silence_limit_ms(const model_call *call) {
    double seconds = cubby_as_float(cubby_get(call->request, "timeout"), 0);
    seconds = seconds <= 0 ? DEFAULT_SILENCE_S : seconds > MAX_SILENCE_S ? MAX_SILENCE_S : seconds;
    return (int64_t)(seconds * 1000);
}

static int pass_on(void *user, const cubby_value *item, cubby_error *error) {
    attempt *this = user;
    if (this->held) {
        cubby_array_push_take(this->held, cubby_value_ref(item));
        return 0;
    }
    this->has_output = true;
    return this->sink(this->user, item, error);
}

static const dialect *dialect_for(const server *self, const request *asked) {
    const dialect *chosen = self->address.dialect;
    bool drops_calls = self->ollama.found && chosen == &dialect_chat && asked->tools;
    return drops_calls && !self->ollama.refuses_logprobs ? &dialect_ollama : chosen;
}

static int feed(void *user, cubby_text piece, cubby_error *error) {
    response *stream = user;
    return response_feed(stream, piece, error) ?: stream->done;
}

static int exchange(server *self, attempt *this, const request *asked, completion *reply,
                    cubby_error *error) {
    const dialect *spoken = dialect_for(self, asked);
    CUBBY_AUTO_VALUE cubby_value *body = spoken->write(asked);
    request_add_fields(body, self->fields);
    request_add_fields(body, cubby_get(this->call->request, "extra_args"));
    AUTO_RESPONSE response stream = response_init(spoken, reply);
    http_request sent = {MODEL_SERVER,
                         cubby_as_text(self->address.url).data,
                         MAX_REFUSAL_BYTES,
                         this->call->wait,
                         .headers = self->headers,
                         .json = body,
                         .repeatable = true,
                         .silence_ms = silence_limit_ms(this->call),
                         .sink = feed,
                         .user = &stream};
    AUTO_HTTP_REPLY http_reply answer = {0};
    int code = http_send(&self->client, &sent, &answer, error);
    /* A connection that breaks once the model has said why it stopped has lost only the usage. */
    CUBBY_TRY(answer.broken && reply->finish_reason ? 0 : code);
    if (answer.status < 300) {
        return response_end(&stream, error);
    }
    this->retry_after_s = answer.retry_after_s;
    if (answer.status == 401) {
        return refusal_explain_key(reply->secret, cubby_as_string(self->key_variable, NULL), error);
    }
    code = refusal_explain(answer.status, cubby_buffer_text(&answer.body), reply->secret, error);
    if (spoken == &dialect_ollama && strcasestr(error->message, "logprobs")) {
        self->ollama.refuses_logprobs = true;
        return exchange(self, this, asked, reply, error);
    }
    this->reasoning_missed = code == CUBBY_REMOTE && spoken == &dialect_chat && !this->filled &&
                             refusal_wants_reasoning(error);
    this->fields_refused = code == CUBBY_REMOTE && asked->has_fields && refusal_names_fields(error);
    return code;
}

static int try_once(server *self, attempt *this, cubby_error *error) {
    const cubby_value *data = this->call->request;
    AUTO_REQUEST request asked =
        request_from(data, cubby_as_text(self->name).data, this->plain ? NULL : self->origin);
    asked.reasoning = asked.reasoning ? asked.reasoning : cubby_as_string(self->reasoning, NULL);
    if (this->filled) {
        request_fill_reasoning(&asked);
    }
    AUTO_COMPLETION completion reply = {.sink = pass_on,
                                        .user = this,
                                        .remove_think = cubby_get_bool(data, "remove_think", false),
                                        .secret = cubby_as_text(self->key).data,
                                        .origin = self->origin};
    ollama_query query = {&asked, data, silence_limit_ms(this->call), this->call->wait};
    CUBBY_TRY(ollama_check(&self->ollama, &query, &reply.window, error));

    /* What an image takes of Ollama's window shows only in the usage, at the reply's end. */
    CUBBY_AUTO_VALUE cubby_value *held =
        reply.window > 0 && asked.has_images ? cubby_array() : NULL;
    this->held = held;
    int code = exchange(self, this, &asked, &reply, error);
    this->held = NULL;
    for (size_t i = 0; code == 0 && i < cubby_count(held); i++) {
        code = pass_on(this, cubby_at(held, i), error);
    }
    if (code == 0 && reply.window > 0) {
        ollama_check_reply(reply.usage, reply.window);
    }
    return code;
}

static int server_stream(model *kind, const model_call *call, model_sink sink, void *user,
                         cubby_error *error) {
    server *self = (server *)kind;
    bool plain = false;
    for (int count = 1;; count++) {
        attempt this = {call, sink, user, plain, self->wants_reasoning};
        cubby_error why;
        int code = try_once(self, &this, &why);
        if (code == 0) {
            return 0;
        }
        if (this.reasoning_missed) {
            self->wants_reasoning = true;
            continue;
        }
        if (this.fields_refused) {
            cubby_log(CUBBY_LOG_INFO, "%s; trying again without earlier reasoning", why.message);
            plain = true;
            continue;
        }
        if (code != CUBBY_BUSY || this.has_output) {
            return cubby_fail(error, code == CUBBY_BUSY ? CUBBY_REMOTE : code, "%s", why.message);
        }
        if (this.retry_after_s > MAX_RETRY_AFTER_S) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s; it asks for a wait of %lld s",
                              why.message, (long long)this.retry_after_s);
        }
        int64_t pause_ms =
            this.retry_after_s > 0 ? this.retry_after_s * 1000 : FIRST_PAUSE_MS << (count - 1);
        if (count >= MAX_ATTEMPTS || pause_ms >= cubby_wait_left_ms(call->wait)) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s (attempts: %d)", why.message, count);
        }
        cubby_log(CUBBY_LOG_INFO, "%s; trying again in %g s", why.message, (double)pause_ms / 1000);
        CUBBY_TRY(cubby_wait_sleep(call->wait, pause_ms, MODEL_SERVER, error));
    }
}

static void server_prepare(model *kind) {
    http_client_prepare(&((server *)kind)->client);
}

static void server_close(model *kind) {
    server *self = (server *)kind;
    http_client_clear(&self->client);
    address_clear(&self->address);
    cubby_value_free(self->headers);
    cubby_value_free(self->name);
    cubby_value_free(self->key);
    cubby_value_free(self->key_variable);
    cubby_value_free(self->reasoning);
    cubby_value_free(self->fields);
    free(self);
}

static cubby_value *headers_for(const address *where, const char *key) {
    const dialect *spoken = where->dialect;
    cubby_value *headers = cubby_array();
    if (spoken->header) {
        cubby_array_push_take(headers, cubby_string(spoken->header));
    }
    if (*key && spoken->key_header) {
        cubby_array_push_take(headers, cubby_string_printf("%s%s", spoken->key_header, key));
    }
    /* Servers that borrow a provider's API often keep their own way to take a key. */
    if (*key && (!spoken->key_header || where->provider != spoken)) {
        cubby_array_push_take(headers, cubby_string_printf("Authorization: Bearer %s", key));
    }
    return headers;
}

static int server_set_up(server *self, const model_server *settings, cubby_error *error) {
    cubby_text key = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(settings->key)));
    for (size_t i = 0; i < key.size; i++) {
        if ((unsigned char)key.data[i] < ' ' || (unsigned char)key.data[i] > '~') {
            return cubby_fail(error, CUBBY_INVALID,
                              "the model's key holds a line break or a character that is not "
                              "ASCII; check %s",
                              settings->key_variable ? settings->key_variable : "it");
        }
    }
    self->key = cubby_string_text(key);
    self->name = cubby_string_text(cubby_text_of(settings->name));
    self->key_variable = cubby_string(settings->key_variable);
    self->reasoning = cubby_string(settings->reasoning);
    self->fields = cubby_value_ref(settings->fields);
    address *where = &self->address;
    CUBBY_TRY(address_parse(settings->url ? settings->url : "", settings->api, where, error));

    /* A gateway has one address for many providers, so the model is a part of the origin. */
    CUBBY_AUTO_VALUE cubby_value *origin = cubby_string_printf(
        "%s%s %s %s", cubby_as_text(where->site).data, cubby_as_text(where->root).data,
        where->dialect->name, cubby_as_text(self->name).data);
    if (cubby_value_failed(self->key) || cubby_value_failed(self->name) ||
        cubby_value_failed(origin)) {
        return cubby_fail_memory(error);
    }
    cubby_sha256_hex(self->origin, cubby_as_text(origin));
    self->origin[ORIGIN_DIGITS] = '\0';
    self->headers = headers_for(where, cubby_as_text(self->key).data);
    self->ollama = (ollama){where, self->headers, &self->client};
    return 0;
}

int model_open_server(const model_server *settings, model **opened, cubby_error *error) {
    server *self = calloc(1, sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    self->kind = (model){server_stream, server_close, server_prepare};
    int code = server_set_up(self, settings, error);
    if (code < 0) {
        server_close(&self->kind);
        return code;
    }
    *opened = &self->kind;
    return 0;
}
