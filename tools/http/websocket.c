/* Dialling directly, or into a tunnel. */
#include "tools/http/websocket.h"

#include "sdk/net/address.h"
#include "tools/http/route.h"
#include "tools/http/tunnel.h"

static int dial(http_websocket *self, const char *url, websocket_options options, cubby_wait wait,
                cubby_error *error) {
    net_address address;
    CUBBY_TRY(address_parse_url(url, &address, error));
    CUBBY_AUTO_VALUE cubby_value *origin =
        cubby_string_printf("%s://%s", address.tls ? "https" : "http", address.authority);
    http_url parsed;
    if (address.unix_path || !http_url_parse(cubby_as_text(origin).data, &parsed)) {
        return cubby_fail(error, CUBBY_INVALID, "the address must be ws://HOST or wss://HOST");
    }
    const char *proxy = route_proxy(&parsed);
    if (proxy) {
        CUBBY_TRY(http_tunnel_open(cubby_as_text(origin).data, proxy, wait, &self->tunnel, error));
        options.through = http_tunnel_path(self->tunnel);
    }
    CUBBY_TRY(websocket_loop_new(&self->loop, error));
    return websocket_connect(self->loop, url, &options, wait, &self->socket, error);
}

int http_websocket_open(http_websocket *self, const char *url, const websocket_options *options,
                        cubby_wait wait, cubby_error *error) {
    int code = dial(self, url, *options, wait, error);
    if (code < 0) {
        http_websocket_close(self);
    }
    return code;
}

void http_websocket_close(http_websocket *self) {
    websocket_free(self->socket);
    websocket_loop_free(self->loop);
    http_tunnel_close(self->tunnel);
    *self = (http_websocket){0};
}
