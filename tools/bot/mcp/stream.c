/* Lines, and the events that they make up. */
#include "tools/bot/mcp/stream.h"

#include <string.h>

#define MAX_ID_BYTES 1024
#define MAX_RETRY_DIGITS 9
#define WHAT "a message from the server"

mcp_stream mcp_stream_init(mcp_framing framing, mcp_stream_sink *sink, void *user) {
    return (mcp_stream){framing, sink, user, .line = cubby_buffer_init(MCP_MAX_MESSAGE_BYTES),
                        .data = cubby_buffer_init(MCP_MAX_MESSAGE_BYTES)};
}

void mcp_stream_clear(mcp_stream *self) {
    cubby_buffer_clear(&self->line);
    cubby_buffer_clear(&self->data);
    cubby_value_clear(&self->id);
    cubby_value_clear(&self->last_id);
}

/* The buffer is freed, since a stream may live on for weeks after one large message. */
static int deliver(mcp_stream *self, cubby_buffer *from, cubby_error *error) {
    cubby_text text = cubby_text_trim(cubby_text_skip_bom(cubby_buffer_text(from)));
    int code = text.size > 0 ? self->sink(self->user, text, error) : 0;
    cubby_buffer_clear(from);
    return code;
}

static bool take_field(cubby_text *line, const char *name) {
    if (!cubby_text_starts_with(*line, name)) {
        return false;
    }
    size_t size = strlen(name);
    size += line->size > size && line->data[size] == ' ';
    *line = (cubby_text){line->data + size, line->size - size};
    return true;
}

static int read_event_line(mcp_stream *self, cubby_error *error) {
    cubby_text line = cubby_text_skip_bom(cubby_buffer_text(&self->line));
    if (line.size == 0) {
        if (self->id) {
            cubby_value_free(self->last_id);
            self->last_id = CUBBY_MOVE(self->id);
        }
        return deliver(self, &self->data, error);
    }
    if (take_field(&line, "data:")) {
        cubby_buffer_append_text(&self->data, line);
        cubby_buffer_append(&self->data, "\n", 1);
    } else if (take_field(&line, "id:") && line.size <= MAX_ID_BYTES && !cubby_text_has_nul(line)) {
        cubby_value_free(self->id);
        self->id = cubby_string_text(line);
    } else if (take_field(&line, "retry:") && line.size <= MAX_RETRY_DIGITS &&
               strspn(line.data, "0123456789") == line.size) {
        self->retry_ms = strtol(line.data, NULL, 10);
    }
    return cubby_buffer_check(&self->data, WHAT, error);
}

static int end_line(mcp_stream *self, cubby_error *error) {
    int code = self->framing == MCP_EVENTS ? read_event_line(self, error)
                                           : deliver(self, &self->line, error);
    cubby_buffer_clear(&self->line);
    return code;
}

static size_t line_size(const mcp_stream *self, cubby_text bytes) {
    const char *end = self->framing == MCP_WHOLE ? NULL : memchr(bytes.data, '\n', bytes.size);
    size_t size = end ? (size_t)(end - bytes.data) : bytes.size;
    end = self->framing == MCP_EVENTS ? memchr(bytes.data, '\r', size) : NULL;
    return end ? (size_t)(end - bytes.data) : size;
}

static void choose_framing(mcp_stream *self, cubby_text *bytes) {
    while (self->framing == MCP_BODY && bytes->size > 0) {
        char first = *bytes->data;
        if (first && strchr(" \t\r\n\xEF\xBB\xBF", first)) {
            *bytes = (cubby_text){bytes->data + 1, bytes->size - 1};
        } else {
            self->framing = first == '{' || first == '[' ? MCP_WHOLE : MCP_EVENTS;
        }
    }
}

int mcp_stream_feed(mcp_stream *self, cubby_text bytes, cubby_error *error) {
    choose_framing(self, &bytes);
    while (bytes.size > 0) {
        size_t size = line_size(self, bytes);
        cubby_buffer_append(&self->line, bytes.data, size);
        CUBBY_TRY(cubby_buffer_check(&self->line, WHAT, error));
        if (size == bytes.size) {
            self->line_end = '\0';
            break;
        }
        bool is_second_half = size == 0 && self->line_end == '\r' && bytes.data[0] == '\n';
        self->line_end = bytes.data[size];
        CUBBY_TRY(is_second_half ? 0 : end_line(self, error));
        bytes = (cubby_text){bytes.data + size + 1, bytes.size - size - 1};
    }
    return 0;
}

/* An event that lacks its empty line is given too. If it was cut short, it is not JSON. */
int mcp_stream_end(mcp_stream *self, cubby_error *error) {
    CUBBY_TRY(self->line.size > 0 ? end_line(self, error) : 0);
    return deliver(self, &self->data, error);
}
