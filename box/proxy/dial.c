/* Resolving, checking and connecting, directly or through an upstream proxy. */
#include "box/proxy/dial.h"

#include "box/proxy/policy.h"
#include "sdk/net/address.h"

#include <arpa/inet.h>
#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>

#define ATTEMPT_MS 10000

static int resolve(const endpoint *place, struct addrinfo **addresses, cubby_error *error) {
    char port[8];
    (void)snprintf(port, sizeof port, "%u", place->port);
    return address_resolve(place->host, port, addresses, error);
}

static int connect_to(const struct addrinfo *address, cubby_wait wait, channel *server,
                      cubby_error *error) {
    int fd = -1;
    CUBBY_TRY(address_connect(address, cubby_wait_within(wait, ATTEMPT_MS), &fd, error));
    channel_clear(server);
    *server = (channel){.fd = fd};
    return 0;
}

/* `user` is USER:PASSWORD from a URL, so it is percent-encoded. */
static void add_credentials(cubby_text user, cubby_buffer *request) {
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(user.size);
    for (size_t i = 0; i < user.size; i++) {
        char byte = user.data[i];
        if (byte == '%' && user.size - i > 2) {
            byte = (char)strtol((char[]){user.data[i + 1], user.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        cubby_buffer_append(&plain, &byte, 1);
    }
    cubby_buffer_append_string(request, "Proxy-Authorization: Basic ");
    cubby_base64_encode(request, cubby_buffer_text(&plain));
    cubby_buffer_append_string(request, "\r\n");
}

/* The upstream proxy is given the checked address, never the name, which could resolve anew. */
static int connect_through(const char *upstream, const ip_address *address, uint16_t port,
                           cubby_wait wait, channel *server, cubby_error *error) {
    endpoint gateway;
    bool is_https;
    cubby_text user;
    url_parse(upstream, &gateway, &is_https, &user);
    AUTO_ADDRESSES struct addrinfo *addresses = NULL;
    CUBBY_TRY(resolve(&gateway, &addresses, error));
    int result = CUBBY_NOT_FOUND;
    for (const struct addrinfo *each = addresses; each != NULL && result < 0;
         each = each->ai_next) {
        result = connect_to(each, wait, server, error);
    }
    CUBBY_TRY(result);
    endpoint far = {.literal = *address, .port = port};
    inet_ntop(address->family, address->bytes, far.host, sizeof far.host);
    endpoint_name name = endpoint_show(&far);
    CUBBY_AUTO_BUFFER cubby_buffer request = cubby_buffer_init(MAX_HEAD_BYTES);
    cubby_buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", name.text, name.text);
    if (user.size > 0) {
        add_credentials(user, &request);
    }
    cubby_buffer_append_string(&request, "\r\n");
    CUBBY_TRY(channel_write_all(server, cubby_buffer_text(&request), wait, error));
    AUTO_MESSAGE message *answer = message_new(false);
    CUBBY_TRY(channel_read_head(server, answer, wait, error));
    return message_status(answer) / 100 == 2
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, "it answered %u", message_status(answer));
}

int dial(const proxy_settings *settings, const cubby_value *policy, const endpoint *place,
         cubby_wait wait, channel *server, ip_address *reached, cubby_error *error) {
    CUBBY_TRY(policy_allows_name(policy, place, error));
    AUTO_ADDRESSES struct addrinfo *addresses = NULL;
    CUBBY_TRY(resolve(place, &addresses, error));
    bool tried = false;
    for (const struct addrinfo *each = addresses; each != NULL; each = each->ai_next) {
        *reached = ip_from_socket(each->ai_addr);
        /* Once an allowed address has failed, that is the reason to give. */
        if (policy_allows_address(policy, settings, place, reached, ip_is_own(reached),
                                  tried ? NULL : error) < 0) {
            continue;
        }
        tried = true;
        cubby_error cause;
        if ((settings->upstream == NULL ? connect_to(each, wait, server, &cause)
                                        : connect_through(settings->upstream, reached, place->port,
                                                          wait, server, &cause)) == 0) {
            return 0;
        }
        cubby_fail(error, CUBBY_REMOTE, "cannot reach %s%s: %s", endpoint_show(place).text,
                   settings->upstream == NULL ? "" : " through the upstream proxy", cause.message);
        if (cubby_wait_check(wait, "a connection", NULL) < 0) {
            break;
        }
    }
    return tried ? CUBBY_REMOTE : CUBBY_DENIED;
}
