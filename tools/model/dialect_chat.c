/* OpenAI's chat completions, which nearly every server speaks. */
#include "tools/model/dialect.h"

/* Puts private fields back where the server had them. They replace nothing. */
static cubby_value *with_fields(const cubby_value *holder) {
    const cubby_value *fields = cubby_get(holder, "fields");
    cubby_value *written = cubby_value_copy(holder);
    cubby_object_remove(written, "fields");
    for (size_t i = 0; i < cubby_count(fields); i++) {
        if (!cubby_get_text_key(written, cubby_key_at(fields, i))) {
            cubby_object_set_text_take(written, cubby_key_at(fields, i),
                                       cubby_value_ref(cubby_at(fields, i)));
        }
    }
    return written;
}

static cubby_value *write_message(const cubby_value *message) {
    cubby_value *written = with_fields(message);
    cubby_value *calls = request_map(cubby_get(message, "tool_calls"), with_fields);
    if (calls) {
        cubby_object_set_take(written, "tool_calls", calls);
    }
    return written;
}

static cubby_value *write_tool(const cubby_value *tool) {
    return CUBBY_OBJECT_OF({"type", cubby_string("function")}, {"function", cubby_value_ref(tool)});
}

static cubby_value *write_body(const request *asked) {
    return CUBBY_OBJECT_OF({"model", cubby_string(asked->model)}, {"stream", cubby_bool(true)},
                           {"stream_options", CUBBY_OBJECT_OF({"include_usage", cubby_bool(true)})},
                           {"reasoning_effort", request_effort(asked)},
                           {"messages", request_map(asked->messages, write_message)},
                           {"tools", request_map(asked->tools, write_tool)});
}

const dialect dialect_chat = {
    .name = "chat",
    .endpoint = "/chat/completions",
    .key_variable = "OPENAI_API_KEY",
    .write = write_body,
    .read_event = completion_add,
    .document_member = "choices",
    .read_document = completion_add,
};
