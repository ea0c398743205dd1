/* Ollama has no way to count tokens, and its compatible routes none to forbid the cut. But it can
 * render a prompt, after the cut, without running the model. So a request is first rendered behind
 * a marked message, which is the first to be dropped. */
#include "tools/model/ollama.h"

#include "tools/model/overflow.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

enum {
    LIST_WAIT_MS = 10000,
    REPLY_TOKENS = 256, /* The least room in which a reply is worth asking for. */
};

/* Gives NULL in `answer` for anything but a success in JSON. Fails only if the wait is over. */
static int ask(connection *server, const char *path, transfer *sent, cubby_value **answer,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = address_beside(&server->address, path);
    sent->url = url;
    cubby_error ignored;
    if (transfer_run(server, sent, &ignored) == 0 && sent->status == 200) {
        cubby_json_parse(cubby_buffer_text(&sent->text), answer, NULL);
    }
    sent->url = NULL;
    return cubby_wait_check(sent->wait, "the model server", error);
}

static bool is_named(const cubby_value *loaded, const char *name) {
    const char *listed = cubby_get_string(loaded, "name", "");
    size_t size = strlen(name);
    return strncasecmp(listed, name, size) == 0 &&
           (listed[size] == '\0' || strcmp(listed + size, ":latest") == 0);
}

/* Only Ollama has the list of loaded models. It holds the window that each really has. */
static int read_list(ollama *self, connection *server, const ollama_query *query, int64_t *window,
                     cubby_error *error) {
    int64_t silence_ms = query->silence_ms < LIST_WAIT_MS ? query->silence_ms : LIST_WAIT_MS;
    AUTO_TRANSFER transfer sent = {.silence_ms = silence_ms, .wait = query->wait};
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(server, "/api/ps", &sent, &answer, error));
    const cubby_value *models = cubby_get(answer, "models");
    bool passing = sent.status == 0 || sent.status == 429 || sent.status > 501;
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
static int render(ollama *self, connection *server, const ollama_query *query, bool *cut,
                  cubby_error *error) {
    char mark[17];
    cubby_random_hex(mark, sizeof mark);
    CUBBY_AUTO_VALUE cubby_value *body = marked_body(query->asked, mark);
    AUTO_TRANSFER transfer sent = {NULL, body, query->silence_ms, query->wait};
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(server, "/v1/chat/completions", &sent, &answer, error));
    cubby_text prompt = cubby_as_text(cubby_get_path(answer, "_debug_info.rendered_template"));
    if (answer && prompt.size == 0) {
        self->cannot_render = true;
    }
    *cut = !memmem(prompt.data, prompt.size, mark, strlen(mark));
    return prompt.size > 0;
}

/* Ollama answers as if it had shown an image to a model that has no vision. */
static int check_vision(connection *server, const ollama_query *query, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *body =
        CUBBY_OBJECT_OF({"model", cubby_string(query->asked->model)});
    AUTO_TRANSFER transfer sent = {NULL, body, LIST_WAIT_MS, query->wait};
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(server, "/api/show", &sent, &answer, error));
    const cubby_value *abilities = cubby_get(answer, "capabilities");
    bool sees = cubby_count(abilities) == 0;
    for (size_t i = 0; i < cubby_count(abilities); i++) {
        sees |= cubby_text_equals(cubby_as_text(cubby_at(abilities, i)), "vision");
    }
    return sees ? 0
                : cubby_fail(error, CUBBY_REMOTE, "Ollama says that this model takes no images");
}

int ollama_check(ollama *self, connection *server, const ollama_query *query, int64_t *window,
                 cubby_error *error) {
    /* Ollama passes a request for a cloud model on as it is. */
    cubby_text name = cubby_text_of(query->asked->model);
    if (self->ruled_out || server->address.provider || !server->address.root ||
        cubby_text_ends_with(name, ":cloud") || cubby_text_ends_with(name, "-cloud")) {
        return 0;
    }
    CUBBY_TRY(read_list(self, server, query, window, error));
    if (!self->found) {
        return 0;
    }
    if (query->asked->has_images) {
        CUBBY_TRY(check_vision(server, query, error));
    }
    bool cut = false;
    int rendered = self->cannot_render ? 0 : render(self, server, query, &cut, error);
    CUBBY_TRY(rendered);
    if (*window == 0 || cut) {
        CUBBY_TRY(read_list(self, server, query, window, error));
    }
    if (rendered ? cut : *window > 0 && query->estimated_tokens + REPLY_TOKENS > *window) {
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
