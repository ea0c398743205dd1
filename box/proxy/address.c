/* Parsing hosts and addresses, and telling public addresses from the rest. */
#include "box/proxy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

/* From IANA's special-purpose address registries. */
static const struct {
    ip_address network;
    unsigned bits;
} reserved[] = {
    {{AF_INET, {0}}, 8},
    {{AF_INET, {10}}, 8},
    {{AF_INET, {100, 64}}, 10},
    {{AF_INET, {127}}, 8},
    {{AF_INET, {168, 63, 129, 16}}, 32}, /* Public by number, but Azure's agent for its guests. */
    {{AF_INET, {169, 254}}, 16},
    {{AF_INET, {172, 16}}, 12},
    {{AF_INET, {192, 0, 0}}, 24},
    {{AF_INET, {192, 0, 2}}, 24},
    {{AF_INET, {192, 88, 99}}, 24},
    {{AF_INET, {192, 168}}, 16},
    {{AF_INET, {198, 18}}, 15},
    {{AF_INET, {198, 51, 100}}, 24},
    {{AF_INET, {203, 0, 113}}, 24},
    {{AF_INET, {224}}, 3},
    {{AF_INET6, {0x20, 0x01}}, 23},
    {{AF_INET6, {0x20, 0x01, 0x0d, 0xb8}}, 32},
    {{AF_INET6, {0x20, 0x02}}, 16},
    {{AF_INET6, {0x3f, 0xff}}, 20},
};

bool ip_parse(const char *text, ip_address *address) {
    ip_address parsed = {.family = strchr(text, ':') == NULL ? AF_INET : AF_INET6};
    bool good = inet_pton(parsed.family, text, parsed.bytes) == 1;
    *address = good ? parsed : (ip_address){0};
    return good;
}

ip_address ip_from_socket(const struct sockaddr *socket_address) {
    ip_address address = {.family = socket_address == NULL ? 0 : socket_address->sa_family};
    if (address.family == AF_INET) {
        memcpy(address.bytes, &((const struct sockaddr_in *)socket_address)->sin_addr, 4);
    } else if (address.family == AF_INET6) {
        memcpy(address.bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr, 16);
    } else {
        address.family = 0;
    }
    return address;
}

bool ip_within(const ip_address *address, const ip_address *network, unsigned bits) {
    if (address->family == 0 || address->family != network->family ||
        memcmp(address->bytes, network->bytes, bits / 8) != 0) {
        return false;
    }
    return bits % 8 == 0 ||
           (address->bytes[bits / 8] ^ network->bytes[bits / 8]) >> (8 - bits % 8) == 0;
}

bool ip_is_public(const ip_address *address) {
    static const ip_address global_unicast = {AF_INET6, {0x20}};
    for (size_t i = 0; i < CUBBY_COUNT(reserved); i++) {
        if (ip_within(address, &reserved[i].network, reserved[i].bits)) {
            return false;
        }
    }
    return address->family == AF_INET || ip_within(address, &global_unicast, 3);
}

bool number_parse(cubby_text text, unsigned most, unsigned *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || *number > most) {
            return false;
        }
        *number = *number * 10 + (unsigned)(text.data[i] - '0');
    }
    return text.size > 0 && *number <= most;
}

static bool host_parse(cubby_text text, endpoint *parsed) {
    text.size -= cubby_text_ends_with(text, ".");
    if (text.size == 0 || text.size >= sizeof parsed->host || cubby_text_has_nul(text)) {
        return false;
    }
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        parsed->host[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    if (ip_parse(parsed->host, &parsed->literal)) {
        inet_ntop(parsed->literal.family, parsed->literal.bytes, parsed->host, sizeof parsed->host);
        return true;
    }
    return strspn(parsed->host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == text.size &&
           parsed->host[0] != '.' && parsed->host[text.size - 1] != '.' &&
           strstr(parsed->host, "..") == NULL;
}

bool endpoint_parse(cubby_text text, uint16_t default_port, endpoint *parsed) {
    *parsed = (endpoint){.port = default_port};
    const char *colon = text.size == 0 ? NULL : memrchr(text.data, ':', text.size);
    if (colon != NULL && colon > text.data &&
        (colon[-1] == ']' || memchr(text.data, ':', text.size) == colon)) {
        size_t host_size = (size_t)(colon - text.data);
        unsigned port;
        if (!number_parse((cubby_text){colon + 1, text.size - host_size - 1}, 65535, &port) ||
            port == 0) {
            return false;
        }
        parsed->port = (uint16_t)port;
        text.size = host_size;
    }
    if (cubby_text_starts_with(text, "[") && cubby_text_ends_with(text, "]")) {
        return host_parse((cubby_text){text.data + 1, text.size - 2}, parsed) &&
               parsed->literal.family == AF_INET6;
    }
    return host_parse(text, parsed);
}

bool endpoint_equals(const endpoint *left, const endpoint *right) {
    return left->port == right->port && strcmp(left->host, right->host) == 0;
}

endpoint_name endpoint_show(const endpoint *place) {
    endpoint_name name;
    bool brackets = place->literal.family == AF_INET6;
    (void)snprintf(name.text, sizeof name.text, "%s%s%s:%u", brackets ? "[" : "", place->host,
                   brackets ? "]" : "", place->port);
    return name;
}
