/* Parsing hosts and ports. */
#include "box/proxy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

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
