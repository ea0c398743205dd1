/* Lines, then events, then chunks. */
#include "tools/model/response.h"

#include "tools/model/refusal.h"

#include <cubby/encoding.h>
#include <string.h>

response response_init(const dialect *spoken, completion *reply) {
    return (response){.dialect = spoken,
                      .reply = reply,
                      .line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                      .event = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES),
                      .other = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES)};
}

void response_clear(response *body) {
    cubby_buffer_clear(&body->line);
    cubby_buffer_clear(&body->event);
    cubby_buffer_clear(&body->other);
}

static int malformed(const response *body, const char *cause, cubby_text text, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer quoted = cubby_buffer_init(sizeof error->message);
    refusal_quote(&quoted, text, body->reply->secret);
    return cubby_fail(error, CUBBY_INVALID, "the model server's reply is malformed (%s): %s", cause,
                      quoted.size > 0 ? quoted.data : "it is empty");
}

static int end_event(response *body, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(&body->event, "an event from the model server", error));
    cubby_text data = cubby_text_trim(cubby_buffer_text(&body->event));
    if (cubby_text_equals(data, "[DONE]")) {
        body->done = true;
    } else if (data.size > 0) {
        CUBBY_AUTO_VALUE cubby_value *chunk = NULL;
        cubby_error cause;
        if (cubby_json_parse(data, &chunk, &cause) < 0) {
            return malformed(body, cause.message, data, error);
        }
        if (!cubby_value_is(chunk, CUBBY_OBJECT)) {
            return malformed(body, "an event is not an object", data, error);
        }
        int last = body->dialect->read_event(body->reply, chunk, error);
        CUBBY_TRY(last);
        body->done = last > 0;
    }
    cubby_buffer_truncate(&body->event, 0);
    return 0;
}

static int end_line(response *body, cubby_error *error) {
    cubby_text line = cubby_text_skip_bom(cubby_buffer_text(&body->line));
    if (line.size == 0) {
        CUBBY_TRY(end_event(body, error));
    } else if (cubby_text_starts_with(line, "data:")) {
        body->has_events = true;
        cubby_buffer_append(&body->event, line.data + 5, line.size - 5);
        cubby_buffer_append_string(&body->event, "\n");
    } else if (cubby_text_starts_with(line, "error:")) {
        /* Older llama.cpp servers name the field so. */
        cubby_text said = {line.data + 6, line.size - 6};
        return refusal_explain(0, said, body->reply->secret, error);
    } else if (!body->has_events) {
        cubby_buffer_append_text(&body->other, line);
        cubby_buffer_append_string(&body->other, "\n");
        CUBBY_TRY(cubby_buffer_check(&body->other, "the model server's reply", error));
    }
    cubby_buffer_truncate(&body->line, 0);
    return 0;
}

int response_feed(response *body, cubby_text bytes, cubby_error *error) {
    size_t at = 0;
    while (at < bytes.size && !body->done) {
        size_t end = at;
        while (end < bytes.size && bytes.data[end] != '\n' && bytes.data[end] != '\r') {
            end++;
        }
        body->bytes += end - at + (end < bytes.size);
        if (body->bytes > RESPONSE_MAX_BYTES) {
            return cubby_fail(error, CUBBY_TOO_LARGE, "the model server's reply is over %zu MiB",
                              RESPONSE_MAX_BYTES >> 20);
        }
        cubby_buffer_append(&body->line, bytes.data + at, end - at);
        CUBBY_TRY(cubby_buffer_check(&body->line, "a line from the model server", error));
        bool completes_pair = body->after_return && end == at && bytes.data[at] == '\n';
        body->after_return = end < bytes.size && bytes.data[end] == '\r';
        if (end < bytes.size && !completes_pair) {
            CUBBY_TRY(end_line(body, error));
        }
        at = end + 1;
    }
    return 0;
}

static int end_document(response *body, cubby_error *error) {
    cubby_text text = cubby_buffer_text(&body->other);
    CUBBY_AUTO_VALUE cubby_value *document = NULL;
    cubby_json_parse(text, &document, NULL);
    const cubby_value *failure = cubby_get(document, "error");
    if (cubby_count(failure) > 0 || cubby_as_text(failure).size > 0) {
        return completion_fail(body->reply, document, error);
    }
    if (!cubby_value_is(cubby_get(document, body->dialect->document_member), CUBBY_ARRAY)) {
        return malformed(body, "not a model's reply; check the URL and the API", text, error);
    }
    CUBBY_TRY(body->dialect->read_document(body->reply, document, error));
    return completion_end(body->reply, error);
}

int response_end(response *body, cubby_error *error) {
    if (!body->done) {
        CUBBY_TRY(end_line(body, error));
        CUBBY_TRY(end_event(body, error));
    }
    if (!body->has_events) {
        return end_document(body, error);
    }
    if (!body->done && !body->reply->finish_reason) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "the model server stopped before its reply was complete");
    }
    return completion_end(body->reply, error);
}
