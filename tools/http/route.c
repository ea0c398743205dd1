/* The proxy variables, read as curl reads them; and the guard's judgement of a host. */
#include "tools/http/route.h"

#include "sdk/net/address.h"
#include "system/ip.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* A host with no brackets and no final dot. */
typedef struct bare_host {
    char text[256];
} bare_host;

static bare_host make_bare(const char *host, size_t size) {
    bare_host bare;
    size_t bracketed = size >= 2 && host[0] == '[' && host[size - 1] == ']';
    size -= bracketed ? 2 : size > 0 && host[size - 1] == '.';
    (void)snprintf(bare.text, sizeof bare.text, "%.*s", (int)size, host + bracketed);
    return bare;
}

static bool is_under(const char *name, const char *domain) {
    size_t size = strlen(name), tail = strlen(domain);
    return tail > 0 && size >= tail && strcasecmp(name + size - tail, domain) == 0 &&
           (size == tail || name[size - tail - 1] == '.');
}

/* An entry is `*`, a domain, an address or a network. */
static bool entry_matches(bare_host entry, const char *host) {
    ip_address address, network;
    if (strcmp(entry.text, "*") == 0) {
        return true;
    }
    if (!ip_parse(host, &address)) {
        return is_under(host, entry.text + strspn(entry.text, "*."));
    }
    char *bits = entry.text;
    unsigned long most = address.family == AF_INET ? 32 : 128;
    bool parsed = ip_parse(strsep(&bits, "/"), &network);
    unsigned long prefix = bits ? strtoul(bits, NULL, 10) : most;
    return parsed && prefix <= most && ip_within(&address, &network, (unsigned)prefix);
}

static bool is_listed(const char *list, const char *host) {
    static const char separators[] = ", \t";
    for (size_t size = 0; *(list += size + strspn(list + size, separators));) {
        size = strcspn(list, separators);
        if (entry_matches(make_bare(list, size), host)) {
            return true;
        }
    }
    return false;
}

static const char *variable(const char *lower, const char *upper) {
    const char *value = getenv(lower);
    value = value && *value ? value : getenv(upper);
    return value && *value ? value : NULL;
}

const char *route_proxy(const http_url *url) {
    bare_host host = make_bare(url->host, strlen(url->host));
    if (strcmp(host.text, "localhost") == 0 || is_listed("127.0.0.1,::1", host.text) ||
        is_listed(variable("no_proxy", "NO_PROXY") ?: "", host.text)) {
        return NULL;
    }
    const char *own =
        url->secure ? variable("https_proxy", "HTTPS_PROXY") : variable("http_proxy", "HTTP_PROXY");
    return own ?: variable("all_proxy", "ALL_PROXY");
}

static bool allows(const ip_address *address) {
    return ip_is_public(address) && !ip_is_own(address);
}

bool route_allows_address(const struct sockaddr *address) {
    ip_address plain = ip_from_socket(address);
    return allows(&plain);
}

/* Digits at the end are an address in some other form, and so may be what is not ASCII. */
static bool may_be_public_name(const char *name) {
    static const char *const local[] = {"localhost", "localdomain", "local",
                                        "internal",  "lan",         "home.arpa"};
    const char *dot = strrchr(name, '.');
    bool good = dot && isalpha((unsigned char)dot[1]) &&
                !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")];
    for (size_t i = 0; good && i < CUBBY_COUNT(local); i++) {
        good = !is_under(name, local[i]);
    }
    return good;
}

bool route_allows_name(const char *host) {
    bare_host name = make_bare(host, strlen(host));
    ip_address literal;
    if (ip_parse(name.text, &literal)) {
        return allows(&literal);
    }
    bool good = may_be_public_name(name.text);
    /* Where a proxy is the only way out, public names often do not resolve. */
    AUTO_ADDRESSES struct addrinfo *found = NULL;
    if (good && address_resolve(name.text, "80", &found, NULL) == 0) {
        for (const struct addrinfo *each = found; good && each; each = each->ai_next) {
            good = route_allows_address(each->ai_addr);
        }
    }
    return good;
}
