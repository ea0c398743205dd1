/* SCHEME://[USER@]HOST[:PORT][/PATH][?QUERY][#FRAGMENT] */
#include "tools/http/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Gives where the host ends, or NULL if none starts at `start`. */
static const char *read_host(const char *start, http_url *parsed) {
    bool bracketed = *start == '[';
    const char *end = start + bracketed;
    while (isalnum((unsigned char)*end) || (unsigned char)*end > 0x7F ||
           (*end && strchr(bracketed ? "-._:%" : "-._", *end))) {
        end++;
    }
    if (end == start + bracketed || (bracketed && *end++ != ']') ||
        (size_t)(end - start) >= sizeof parsed->host) {
        return NULL;
    }
    for (size_t i = 0; start + i < end; i++) {
        parsed->host[i] = (char)tolower((unsigned char)start[i]);
    }
    return end;
}

bool http_url_parse(const char *url, http_url *parsed) {
    *parsed = (http_url){.secure = strncasecmp(url, "https://", 8) == 0};
    if (!parsed->secure && strncasecmp(url, "http://", 7) != 0) {
        return false;
    }
    for (const char *each = url; *each; each++) {
        if (*each == ' ' || iscntrl((unsigned char)*each)) {
            return false;
        }
    }
    const char *authority = strchr(url, ':') + 3, *path = authority + strcspn(authority, "/?#");
    const char *at = memchr(authority, '@', (size_t)(path - authority));
    const char *port = read_host(at ? at + 1 : authority, parsed);
    if (!port || (port < path && *port++ != ':') || port + strspn(port, "0123456789") != path) {
        return false;
    }
    unsigned long number = port < path ? strtoul(port, NULL, 10) : parsed->secure ? 443 : 80;
    parsed->port = (unsigned)number;
    parsed->path = (cubby_text){path, strcspn(path, "?#")};
    return number <= UINT16_MAX;
}

int http_url_escape(cubby_buffer *out, cubby_text text) {
    /* As a part of a path, these would be steps. */
    bool dots = cubby_text_equals(text, ".") || cubby_text_equals(text, "..");
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool plain = !dots && byte > 0 && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte));
        char spelt[] = {'%', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
        cubby_buffer_append(out, plain ? text.data + i : spelt, plain ? 1 : sizeof spelt);
    }
    return out->failure;
}
