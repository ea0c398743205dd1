/* Parsing IP addresses, and telling public ones from the rest. */
#include "system/ip.h"

#include <arpa/inet.h>
#include <cubby/buffer.h>
#include <ifaddrs.h>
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

bool ip_is_own(const ip_address *address) {
    struct ifaddrs *interfaces = NULL;
    bool found = getifaddrs(&interfaces) < 0;
    for (const struct ifaddrs *each = interfaces; each != NULL; each = each->ifa_next) {
        ip_address own = ip_from_socket(each->ifa_addr);
        found |= ip_within(address, &own, 128);
    }
    freeifaddrs(interfaces);
    return found;
}
