/* Streamable HTTP: each message is a POST, whose reply is JSON or a stream of events. */
#include "tools/bot/mcp/settings.h"
#include "tools/bot/mcp/stream.h"
#include "tools/bot/mcp/transport.h"
#include "tools/http/client.h"
#include "tools/http/url.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define SESSION_HEADER "Mcp-Session-Id"
#define MAX_REFUSAL_BYTES (64 << 10)
#define MAX_SHOWN_BYTES 500
#define MAX_REDIRECTS 3
#define USUAL_RETRY_MS 1000
#define LEAST_RETRY_MS 100

typedef struct session {
    http_client client;

    /* The first request sets these, while it is the only one. */
    cubby_value *url;
    char *id;
} session;

/* One HTTP request, and its reply so far. */
typedef struct transfer {
    mcp_connection *connection;
    mcp_exchange *exchange; /* NULL if no answer is awaited. */
    cubby_wait wait;
    mcp_stream stream;
    mcp_pace pace;
    http_reply reply;
    bool has_unread;
} transfer;

static void transfer_clear(transfer *self) {
    mcp_stream_clear(&self->stream);
    http_reply_clear(&self->reply);
}

static int open_session(mcp_connection *connection, cubby_wait wait, cubby_error *error) {
    (void)wait;
    session *self = connection->state = calloc(1, sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    self->url = cubby_value_ref(cubby_get(connection->server, "url"));
    return 0;
}

/* What a header could not carry as it is goes in base64. */
static void add_header(cubby_value *headers, const char *prefix, const char *name,
                       cubby_text value) {
    bool is_plain =
        cubby_text_trim(value).size == value.size && !cubby_text_starts_with(value, "=?");
    for (size_t i = 0; i < value.size; i++) {
        is_plain &= value.data[i] >= ' ' && value.data[i] <= '~';
    }
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MCP_MAX_MESSAGE_BYTES);
    if (is_plain && value.size > 0) {
        cubby_buffer_printf(&line, "%s%s: %s", prefix, name, value.data);
    } else {
        cubby_buffer_printf(&line, "%s%s: =?base64?", prefix, name);
        cubby_base64_encode(&line, value);
        cubby_buffer_append_string(&line, "?=");
    }
    cubby_array_push_take(headers, cubby_string_take(&line));
}

static cubby_value *headers_of(const mcp_connection *connection, const mcp_request *request) {
    const session *self = connection->state;
    cubby_value *headers = cubby_value_copy(cubby_get(connection->server, "headers"));
    cubby_array_push_take(headers, cubby_string("Accept: application/json, text/event-stream"));
    if (connection->revision) {
        add_header(headers, "", "MCP-Protocol-Version", cubby_text_of(connection->revision));
    }
    if (self->id && !connection->is_stateless) {
        cubby_array_push_take(headers, cubby_string_printf(SESSION_HEADER ": %s", self->id));
    }
    if (connection->is_stateless && request) {
        add_header(headers, "Mcp-", "Method", cubby_text_of(request->method));
        if (cubby_get(request->params, "name")) {
            add_header(headers, "Mcp-", "Name", cubby_get_text(request->params, "name"));
        }
        for (size_t i = 0; i < cubby_count(request->mirrored); i++) {
            add_header(headers, "Mcp-Param-", cubby_key_at(request->mirrored, i).data,
                       cubby_as_text(cubby_at(request->mirrored, i)));
        }
    }
    return headers;
}

static int receive_message(void *user, cubby_text message, cubby_error *error) {
    (void)error;
    transfer *self = user;
    self->has_unread |= !mcp_connection_receive(self->connection, message);
    return 0;
}

static bool is_answered(const transfer *self) {
    return self->exchange && mcp_connection_has_answer(self->connection, self->exchange);
}

static int receive_piece(void *user, cubby_text piece, cubby_error *error) {
    transfer *self = user;
    CUBBY_TRY(mcp_stream_feed(&self->stream, piece, error));
    if (is_answered(self)) {
        return 1;
    }
    mcp_pace_keep(&self->pace, self->wait);
    return cubby_wait_check(self->wait, "its answer", error);
}

/* Replaces the reply and the stream, but for its place. */
static int perform(transfer *self, const char *method, const cubby_value *headers,
                   const cubby_value *json, cubby_error *error) {
    session *state = self->connection->state;
    mcp_stream next = mcp_stream_init(MCP_BODY, receive_message, self);
    next.last_id = CUBBY_MOVE(self->stream.last_id);
    next.retry_ms = self->stream.retry_ms;
    transfer_clear(self);
    self->stream = next;
    self->reply = (http_reply){0};
    http_request request = {"the server",
                            cubby_as_text(state->url).data,
                            MAX_REFUSAL_BYTES,
                            self->wait,
                            method,
                            headers,
                            json,
                            .repeatable =
                                !cubby_text_equals(cubby_get_text(json, "method"), "tools/call"),
                            .sink = receive_piece,
                            .user = self,
                            .wanted_header = SESSION_HEADER};
    CUBBY_TRY(http_send(&state->client, &request, &self->reply, error));
    return mcp_stream_end(&self->stream, error);
}

/* Only within the server, since the headers hold its secrets. Many add a / in this way. */
static bool follow_redirect(session *self, const http_reply *reply) {
    http_url from, to;
    if ((reply->status != 307 && reply->status != 308) || !reply->location ||
        !http_url_parse(cubby_as_text(self->url).data, &from) ||
        !http_url_parse(reply->location, &to) || from.secure != to.secure || from.port != to.port ||
        strcmp(from.host, to.host) != 0) {
        return false;
    }
    cubby_value_free(self->url);
    self->url = cubby_string(reply->location);
    return true;
}

static const char *advice_for(const transfer *self) {
    long status = self->reply.status;
    http_url url = {0};
    http_url_parse(cubby_get_string(self->connection->server, "url", ""), &url);
    return status == 401 || status == 403
               ? ". Check the key under `headers`; OAuth is not supported"
           : self->connection->revision ? ""
           : status < 400               ? ". Give the address that it redirects to as the url"
           : cubby_text_ends_with(url.path, "/sse")
               ? ". Its url ends in /sse, and " MCP_OLD_TRANSPORT
           : status == 404 || status == 405 ? ". Check the url"
                                            : "";
}

static int explain_refusal(transfer *self, mcp_request *request, cubby_error *error) {
    const session *state = self->connection->state;
    long status = self->reply.status;
    CUBBY_AUTO_VALUE cubby_value *body = NULL;
    cubby_json_parse(cubby_buffer_text(&self->reply.body), &body, NULL);
    cubby_text said = cubby_as_text(cubby_get_path(body, "error.message"));
    request->may_have_run = status >= 500;
    /* It should be 404, but servers that follow the TypeScript SDK's examples say 400. */
    if (state->id &&
        (status == 404 || (status == 400 && (strcasestr(said.data, "session") ||
                                             strcasestr(said.data, "not initialized"))))) {
        request->expired = true;
        self->connection->observe(self->connection->user, MCP_EXPIRED);
        return cubby_fail(error, CUBBY_DISCONNECTED, "it no longer knows the session");
    }
    bool shown = said.size > 0 && said.size <= MAX_SHOWN_BYTES;
    return cubby_fail(error, status < 500 && status != 429 ? CUBBY_REMOTE : CUBBY_UNAVAILABLE,
                      "it answered HTTP %ld%s%s%s", status, shown ? ": " : "",
                      shown ? said.data : "", advice_for(self));
}

/* A server may close a request's stream, and give the rest to whoever asks with its last id. */
static int resume(transfer *self, int code, cubby_error *error) {
    while (!is_answered(self) && (code == 0 || code == CUBBY_UNAVAILABLE) &&
           !self->connection->is_stateless && cubby_as_text(self->stream.last_id).size > 0 &&
           self->reply.status == 200) {
        int64_t pause_ms = MAX(self->stream.retry_ms ?: USUAL_RETRY_MS, LEAST_RETRY_MS);
        CUBBY_TRY(cubby_wait_sleep(self->wait, pause_ms, "its answer", error));
        CUBBY_AUTO_VALUE cubby_value *headers = headers_of(self->connection, NULL);
        cubby_array_push_take(
            headers,
            cubby_string_printf("Last-Event-ID: %s", cubby_as_text(self->stream.last_id).data));
        code = perform(self, "GET", headers, NULL, error);
    }
    return code < 0 || is_answered(self)
               ? code
               : cubby_fail(error, CUBBY_UNAVAILABLE, "%s",
                            self->has_unread ? "its reply is not MCP, or is over a limit"
                                             : "its reply ended without an answer");
}

static int send_post(mcp_connection *connection, mcp_exchange *exchange, cubby_wait wait,
                     cubby_error *error) {
    session *state = connection->state;
    CUBBY_CLEANUP(transfer_clear)
    transfer self = {connection, exchange->done ? exchange : NULL, wait};
    CUBBY_AUTO_VALUE cubby_value *headers = headers_of(connection, exchange->request);
    bool is_first = exchange->id == 1;
    int code = 0, redirects = 0;
    do {
        code = perform(&self, "POST", headers, exchange->message, error);
    } while (code == 0 && is_first && redirects++ < MAX_REDIRECTS &&
             follow_redirect(state, &self.reply));
    exchange->request->may_have_run = self.reply.sent;
    if (code == 0 && self.reply.status >= 300) {
        return explain_refusal(&self, exchange->request, error);
    }
    if (is_first) {
        state->id = CUBBY_MOVE(self.reply.header);
    }
    return self.exchange ? resume(&self, code, error) : code;
}

static int listen_by_get(mcp_connection *connection, cubby_wait wait, cubby_error *error) {
    CUBBY_CLEANUP(transfer_clear) transfer self = {connection, NULL, wait};
    CUBBY_AUTO_VALUE cubby_value *headers = headers_of(connection, NULL);
    CUBBY_TRY(perform(&self, "GET", headers, NULL, error));
    bool is_stream = self.reply.status == 200 && self.stream.framing != MCP_WHOLE;
    return is_stream || self.reply.status >= 502 || self.reply.status == 409
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, "it offers no stream");
}

static cubby_value *close_session(mcp_connection *connection) {
    CUBBY_AUTO_FREE session *self = connection->state;
    if (self->id) {
        CUBBY_CLEANUP(transfer_clear)
        transfer last = {connection, NULL, cubby_wait_for(MCP_BRIEF_MS)};
        CUBBY_AUTO_VALUE cubby_value *headers = headers_of(connection, NULL);
        cubby_error ignored;
        perform(&last, "DELETE", headers, NULL, &ignored);
    }
    http_client_clear(&self->client);
    cubby_value_free(self->url);
    free(self->id);
    return NULL;
}

const mcp_transport mcp_http_transport = {open_session, close_session, send_post, listen_by_get};
