/* Reading HTTP with http-parser, and writing it out again. That library is archived, but Debian 12
 * has no other that only parses: llhttp comes as sources of 8.1.0 that lack the later fixes for
 * smuggling, picohttpparser inside H2O without its header, and libsoup with GLib and no reader of
 * chunks. libevent, libmicrohttpd and libwebsockets parse only connections that they run. */
#include "box/proxy/message.h"

#include <http_parser.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define MAX_HEADERS 256

struct message {
    http_parser parser;
    cubby_buffer start; /* A request's target, or a response's reason. */
    size_t path_at;
    cubby_buffer name, value;
    bool in_value;
    cubby_value *headers; /* [{name, value}] */
    size_t head_bytes;
    uint64_t content_length;
    bool keeps_connection, head_whole, body_whole;
    cubby_buffer *body_out;
};

message *message_new(bool is_request) {
    message *self = calloc(1, sizeof *self);
    if (self != NULL) {
        http_parser_init(&self->parser, is_request ? HTTP_REQUEST : HTTP_RESPONSE);
        self->parser.data = self;
        self->start = self->name = self->value = cubby_buffer_init(MAX_HEAD_BYTES);
        self->headers = cubby_array();
    }
    return self;
}

void message_free(message *self) {
    if (self != NULL) {
        cubby_buffer_clear(&self->start);
        cubby_buffer_clear(&self->name);
        cubby_buffer_clear(&self->value);
        cubby_value_free(self->headers);
        free(self);
    }
}

void message_clear(message **self) {
    message_free(CUBBY_MOVE(*self));
}

static void header_finish(message *self) {
    if (self->in_value) {
        cubby_text value = cubby_text_trim(cubby_buffer_text(&self->value));
        cubby_array_push_take(self->headers,
                              CUBBY_OBJECT_OF({"name", cubby_string_take(&self->name)},
                                              {"value", cubby_string_text(value)}));
        cubby_buffer_clear(&self->value);
        self->in_value = false;
    }
}

static int on_start(http_parser *parser, const char *data, size_t size) {
    return cubby_buffer_append(&((message *)parser->data)->start, data, size);
}

/* Trailers are dropped. */
static int on_name(http_parser *parser, const char *data, size_t size) {
    message *self = parser->data;
    header_finish(self);
    return self->head_whole ? 0 : cubby_buffer_append(&self->name, data, size);
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    message *self = parser->data;
    self->in_value = !self->head_whole;
    return self->head_whole ? 0 : cubby_buffer_append(&self->value, data, size);
}

static int on_head_end(http_parser *parser) {
    message *self = parser->data;
    header_finish(self);
    self->head_whole = true;
    self->content_length = parser->content_length;
    self->keeps_connection = http_should_keep_alive(parser);
    http_parser_pause(parser, 1);
    return 0;
}

static bool writes_chunks(const http_parser *parser) {
    return parser->type == HTTP_REQUEST && parser->flags & F_CHUNKED;
}

static int on_body(http_parser *parser, const char *data, size_t size) {
    cubby_buffer *out = ((message *)parser->data)->body_out;
    if (!writes_chunks(parser) || size == 0) {
        return cubby_buffer_append(out, data, size);
    }
    cubby_buffer_printf(out, "%zx\r\n", size);
    cubby_buffer_append(out, data, size);
    return cubby_buffer_append_string(out, "\r\n");
}

static int on_end(http_parser *parser) {
    message *self = parser->data;
    self->body_whole = true;
    http_parser_pause(parser, 1);
    return writes_chunks(parser) ? cubby_buffer_append_string(self->body_out, "0\r\n\r\n") : 0;
}

static int parse(message *self, cubby_text *input, cubby_error *error) {
    static const http_parser_settings callbacks = {
        .on_url = on_start,
        .on_status = on_start,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    size_t used = http_parser_execute(&self->parser, &callbacks, input->data, input->size);
    *input = (cubby_text){input->data + used, input->size - used};
    enum http_errno result = HTTP_PARSER_ERRNO(&self->parser);
    if (result != HPE_OK && result != HPE_PAUSED) {
        return cubby_fail(error, CUBBY_INVALID, "malformed HTTP: %s",
                          http_errno_description(result));
    }
    http_parser_pause(&self->parser, 0);
    return 0;
}

static const char *header_part(const cubby_value *headers, size_t index, const char *part) {
    return cubby_get_string(cubby_at(headers, index), part, "");
}

static size_t headers_count(const cubby_value *headers, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(headers); i++) {
        count += strcasecmp(header_part(headers, i, "name"), name) == 0;
    }
    return count;
}

static bool has_any_of(cubby_text text, const char *set) {
    return strcspn(text.data, set) != text.size;
}

/* What http-parser lets through, but two servers could read in two ways. */
static const char *find_ambiguity(const message *self) {
    if (has_any_of(cubby_buffer_text(&self->start), "\r\n")) {
        return "a control character in the first line";
    }
    for (size_t i = 0; i < cubby_count(self->headers); i++) {
        const cubby_value *header = cubby_at(self->headers, i);
        if (has_any_of(cubby_get_text(header, "name"), " \t\r\n") ||
            has_any_of(cubby_get_text(header, "value"), "\r\n")) {
            return "a space in a header's name, or a control character in a header";
        }
    }
    if (self->parser.type == HTTP_RESPONSE) {
        return NULL;
    }
    if (self->parser.http_major != 1 || has_any_of(cubby_buffer_text(&self->start), " \t\f")) {
        return "the request line is not HTTP/1";
    }
    size_t codings = headers_count(self->headers, "transfer-encoding");
    if (codings + headers_count(self->headers, "content-length") > 1 ||
        (codings == 1 && strcasecmp(message_header(self, "transfer-encoding"), "chunked") != 0)) {
        return "the body's length is given twice, or by a coding other than chunked";
    }
    return headers_count(self->headers, "host") > 1 ? "more than one Host header" : NULL;
}

int message_read_head(message *self, cubby_text *input, cubby_error *error) {
    size_t before = input->size;
    int result = before == 0 ? 0 : parse(self, input, error);
    self->head_bytes += before - input->size;
    if (self->head_bytes >= MAX_HEAD_BYTES || cubby_count(self->headers) > MAX_HEADERS) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "the HTTP head is over the limit of %d bytes or %d headers",
                          MAX_HEAD_BYTES, MAX_HEADERS);
    }
    if (result < 0 || !self->head_whole) {
        return result;
    }
    if (cubby_value_failed(self->headers)) {
        return cubby_fail_memory(error);
    }
    /* The parser pauses before the head's last byte, and is given it again with the body. */
    *input = (cubby_text){input->data + 1, input->size - 1};
    const char *ambiguity = find_ambiguity(self);
    return ambiguity == NULL ? 1
                             : cubby_fail(error, CUBBY_INVALID, "ambiguous HTTP: %s", ambiguity);
}

int message_read_body(message *self, cubby_text *input, cubby_buffer *out, cubby_error *error) {
    bool resuming = self->body_out == NULL;
    self->body_out = out;
    if (resuming) {
        CUBBY_TRY(parse(self, &(cubby_text){"\n", 1}, error));
    }
    if (!self->body_whole && input->size > 0) {
        CUBBY_TRY(parse(self, input, error));
    }
    return self->body_whole;
}

const char *message_method(const message *self) {
    return http_method_str(self->parser.method);
}

unsigned message_status(const message *self) {
    return self->parser.status_code;
}

int64_t message_body_size(const message *self) {
    return self->content_length > INT64_MAX ? -1 : (int64_t)self->content_length;
}

bool message_keeps_connection(const message *self) {
    return self->keeps_connection;
}

const cubby_value *message_headers(const message *self) {
    return self->headers;
}

const char *message_target(const message *self) {
    return cubby_buffer_text(&self->start).data + self->path_at;
}

const char *message_header(const message *self, const char *name) {
    for (size_t i = 0; i < cubby_count(self->headers); i++) {
        if (strcasecmp(header_part(self->headers, i, "name"), name) == 0) {
            return header_part(self->headers, i, "value");
        }
    }
    return NULL;
}

/* What stands between :// and the path. */
static cubby_text url_authority(const char *url) {
    const char *start = strstr(url, "://") + 3;
    return (cubby_text){start, strcspn(start, "/?#")};
}

bool url_parse(const char *url, endpoint *place, bool *is_https, cubby_text *user) {
    *is_https = strncasecmp(url, "https://", 8) == 0;
    if (!*is_https && strncasecmp(url, "http://", 7) != 0) {
        return false;
    }
    cubby_text authority = url_authority(url);
    const char *at = memrchr(authority.data, '@', authority.size);
    *user = (cubby_text){authority.data, at == NULL ? 0 : (size_t)(at - authority.data)};
    size_t skipped = at == NULL ? 0 : user->size + 1;
    return endpoint_parse((cubby_text){authority.data + skipped, authority.size - skipped},
                          *is_https ? 443 : 80, place);
}

int message_locate(message *self, bool within_tls, endpoint *place, cubby_error *error) {
    const char *target = message_target(self);
    if (self->parser.method == HTTP_CONNECT && !within_tls) {
        return endpoint_parse(cubby_text_of(target), 443, place)
                   ? 0
                   : cubby_fail(error, CUBBY_INVALID, "CONNECT wants HOST:PORT");
    }
    endpoint named;
    if (!endpoint_parse(cubby_text_of(message_header(self, "host")), within_tls ? 443 : 80,
                        &named)) {
        return cubby_fail(error, CUBBY_INVALID, "the Host header is missing or malformed");
    }
    if (within_tls) {
        *place = named;
        return target[0] == '/' ? 0 : cubby_fail(error, CUBBY_INVALID, "the target must be a path");
    }
    bool is_https;
    cubby_text user;
    if (!url_parse(target, place, &is_https, &user) || is_https) {
        return cubby_fail(error, CUBBY_INVALID,
                          "this is a proxy: ask it for an http:// URL, or to CONNECT for HTTPS");
    }
    cubby_text authority = url_authority(target);
    self->path_at = (size_t)(authority.data - target) + authority.size;
    return endpoint_equals(place, &named)
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "the URL and the Host header disagree");
}

bool message_is_websocket(const message *self) {
    const char *upgrade = message_header(self, "upgrade");
    return upgrade != NULL && strcasecmp(upgrade, "websocket") == 0 &&
           (self->parser.type == HTTP_REQUEST ? self->parser.method == HTTP_GET
                                              : message_status(self) == 101);
}

static bool is_for_one_hop(const char *name) {
    static const char *const names[] = {"connection",          "keep-alive", "proxy-connection",
                                        "proxy-authorization", "te",         "upgrade"};
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        if (strcasecmp(name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

bool message_header_is_ours(const char *name) {
    return is_for_one_hop(name) || strcasecmp(name, "host") == 0 ||
           strcasecmp(name, "content-length") == 0 || strcasecmp(name, "transfer-encoding") == 0;
}

static void header_write(const cubby_value *headers, size_t index, cubby_buffer *out) {
    cubby_buffer_printf(out, "%s: %s\r\n", header_part(headers, index, "name"),
                        header_part(headers, index, "value"));
}

static void request_start_write(const message *self, cubby_buffer *out) {
    const char *target = message_target(self);
    cubby_buffer_printf(out, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n", message_method(self),
                        target[0] == '/' ? "" : "/", target, self->parser.http_minor > 0,
                        message_header(self, "host"));
    if (self->parser.flags & F_CHUNKED) {
        cubby_buffer_append_string(out, "Transfer-Encoding: chunked\r\n");
    } else if (self->parser.flags & F_CONTENTLENGTH) {
        cubby_buffer_printf(out, "Content-Length: %" PRIu64 "\r\n", self->content_length);
    }
}

void message_write_head(const message *self, const cubby_value *added, cubby_buffer *out) {
    bool is_request = self->parser.type == HTTP_REQUEST;
    if (is_request) {
        request_start_write(self, out);
    } else {
        cubby_buffer_printf(out, "HTTP/1.1 %u %s\r\n", message_status(self), message_target(self));
    }
    /* A response's body passes as it is, and so do the headers that frame it. */
    for (size_t i = 0; i < cubby_count(self->headers); i++) {
        const char *name = header_part(self->headers, i, "name");
        if (!(is_request ? message_header_is_ours(name) : is_for_one_hop(name)) &&
            headers_count(added, name) == 0) {
            header_write(self->headers, i, out);
        }
    }
    for (size_t i = 0; i < cubby_count(added); i++) {
        header_write(added, i, out);
    }
    if (message_is_websocket(self)) {
        cubby_buffer_append_string(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    } else if (is_request || message_status(self) >= 200) {
        cubby_buffer_append_string(out, "Connection: close\r\n");
    }
    cubby_buffer_append_string(out, "\r\n");
}
