/* Ollama has no way to count tokens, and its compatible routes none to forbid the cut. But it can
 * render a prompt, after the cut, without running the model. So a request is first rendered behind
 * a marked message, which is the first to be dropped. */
#include "tools/model/ollama.h"

#include "tools/model/model.h"
#include "tools/model/overflow.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

enum {
    LIST_WAIT_MS = 10000,
    REPLY_TOKENS = 256, /* The least room in which a reply is worth asking for. */
};

/* Gives the HTTP status, or 0 if there is none, and NULL in `answer` for anything but a success in
 * JSON. Fails only if `wait` is over. */
static int ask(const ollama *self, const char *path, const cubby_value *body, int64_t limit_ms,
               cubby_wait wait, cubby_value **answer, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = address_beside(self->address, path);
    http_request sent = {MODEL_SERVER,
                         cubby_as_text(url).data,
                         4 * CUBBY_MAX_MESSAGE_BYTES,
                         cubby_wait_within(wait, limit_ms),
                         .headers = self->headers,
                         .json = body,
                         .repeatable = true};
    AUTO_HTTP_REPLY http_reply reply = {0};
    if (http_send(self->client, &sent, &reply, NULL) == 0 && reply.status == 200) {
        cubby_json_parse(cubby_buffer_text(&reply.body), answer, NULL);
    }
    return cubby_wait_check(wait, MODEL_SERVER, error) ?: (int)reply.status;
}

static bool is_named(const cubby_value *loaded, const char *name) {
    const char *listed = cubby_get_string(loaded, "name", "");
    size_t size = strlen(name);
    return strncasecmp(listed, name, size) == 0 &&
           (listed[size] == '\0' || strcmp(listed + size, ":latest") == 0);
}

/* Only Ollama has the list of loaded models. It holds the window that each really has. */
static int read_list(ollama *self, const ollama_query *query, int64_t *window, cubby_error *error) {
    int64_t limit_ms = query->silence_ms < LIST_WAIT_MS ? query->silence_ms : LIST_WAIT_MS;
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    int status = ask(self, "/api/ps", NULL, limit_ms, query->wait, &answer, error);
    CUBBY_TRY(status);
    const cubby_value *models = cubby_get(answer, "models");
    bool passing = status == 0 || status == 429 || status > 501;
    if (cubby_value_is(models, CUBBY_ARRAY)) {
        self->found = true;
    } else if (!self->found && !passing) {
        self->ruled_out = true;
    }
    for (size_t i = 0; i < cubby_count(models); i++) {
        if (is_named(cubby_at(models, i), query->asked->model)) {
            *window = cubby_get_int(cubby_at(models, i), "context_length", 0);
        }
    }
    return 0;
}

static cubby_value *marked_body(const request *asked, const char *mark) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(4096);
    cubby_buffer_append_string(&text, mark);
    for (int i = 0; i < REPLY_TOKENS; i++) {
        cubby_buffer_append_string(&text, " a");
    }
    CUBBY_AUTO_VALUE cubby_value *messages = cubby_value_copy(asked->messages);
    size_t at = 0;
    while (request_has_role(cubby_at(messages, at), "system")) {
        at++;
    }
    /* With an answer, since a template may want the roles to take turns. */
    cubby_array_insert_take(
        messages, at,
        CUBBY_OBJECT_OF({"role", cubby_string("assistant")}, {"content", cubby_string("a")}));
    cubby_array_insert_take(
        messages, at,
        CUBBY_OBJECT_OF({"role", cubby_string("user")}, {"content", cubby_string_take(&text)}));
    cubby_value *body = dialect_chat.write(
        &(request){.model = asked->model, .messages = messages, .tools = asked->tools});
    cubby_object_remove(body, "stream_options");
    cubby_object_set_take(body, "stream", cubby_bool(false));
    cubby_object_set_take(body, "_debug_render_only", cubby_bool(true));
    cubby_object_set_take(body, "max_tokens", cubby_int(1)); /* If it runs the model anyway. */
    return body;
}

/* Gives 1 if Ollama rendered the request, and then sets `cut`. This also loads the model. */
static int render(ollama *self, const ollama_query *query, bool *cut, cubby_error *error) {
    char mark[17];
    cubby_random_hex(mark, sizeof mark);
    CUBBY_AUTO_VALUE cubby_value *body = marked_body(query->asked, mark);
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(
        ask(self, "/v1/chat/completions", body, query->silence_ms, query->wait, &answer, error));
    cubby_text prompt = cubby_as_text(cubby_get_path(answer, "_debug_info.rendered_template"));
    if (answer && prompt.size == 0) {
        self->cannot_render = true;
    }
    *cut = !memmem(prompt.data, prompt.size, mark, strlen(mark));
    return prompt.size > 0;
}

/* Ollama answers as if it had shown an image to a model that has no vision. */
static int check_vision(const ollama *self, const ollama_query *query, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body =
        CUBBY_OBJECT_OF({"model", cubby_string(query->asked->model)});
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(self, "/api/show", body, LIST_WAIT_MS, query->wait, &answer, error));
    const cubby_value *abilities = cubby_get(answer, "capabilities");
    bool sees = cubby_count(abilities) == 0;
    for (size_t i = 0; i < cubby_count(abilities); i++) {
        sees |= cubby_text_equals(cubby_as_text(cubby_at(abilities, i)), "vision");
    }
    return sees ? 0
                : cubby_fail(error, CUBBY_REMOTE, "Ollama says that this model takes no images");
}

int ollama_check(ollama *self, const ollama_query *query, int64_t *window, cubby_error *error) {
    /* Ollama passes a request for a cloud model on as it is. */
    cubby_text name = cubby_text_of(query->asked->model);
    if (self->ruled_out || self->address->provider || !self->address->root ||
        cubby_text_ends_with(name, ":cloud") || cubby_text_ends_with(name, "-cloud")) {
        return 0;
    }
    CUBBY_TRY(read_list(self, query, window, error));
    if (!self->found) {
        return 0;
    }
    if (query->asked->has_images) {
        CUBBY_TRY(check_vision(self, query, error));
    }
    bool cut = false;
    int rendered = self->cannot_render ? 0 : render(self, query, &cut, error);
    CUBBY_TRY(rendered);
    if (*window == 0 || cut) {
        CUBBY_TRY(read_list(self, query, window, error));
    }
    if (rendered ? cut : *window > 0 && model_count_tokens(query->data) + REPLY_TOKENS > *window) {
        return overflow_fail(*window,
                             "Ollama would drop the start of this request. To give it more room, "
                             "start it with OLLAMA_CONTEXT_LENGTH=32768",
                             error);
    }
    return 0;
}

void ollama_check_reply(const cubby_value *usage, int64_t window) {
    if (cubby_get_int(usage, "total_tokens", 0) > window) {
        cubby_log(CUBBY_LOG_WARNING,
                  "the model's reply outgrew Ollama's window of %lld tokens, so it lost sight of "
                  "the request's start; raise OLLAMA_CONTEXT_LENGTH",
                  (long long)window);
    }
}
