/* Users give a base with or without its endpoint, and for Anthropic's API often without /v1. */
#include "tools/model/address.h"

#include "tools/http/libcurl.h"

#include <ctype.h>
#include <string.h>

const dialect *const dialects[] = {&dialect_chat, &dialect_responses, &dialect_messages};

void address_clear(address *self) {
    cubby_value_clear(&self->url);
    cubby_value_clear(&self->root);
    cubby_value_clear(&self->place);
    cubby_value_clear(&self->site);
}

static void url_clear(CURLU **url) {
    libcurl.url_cleanup(*url);
}

/* A part of the URL from malloc, or NULL. */
static char *url_part(CURLU *url, CURLUPart which, unsigned flags) {
    char *part = NULL;
    char *copy = libcurl.url_get(url, which, &part, flags) == CURLUE_OK ? strdup(part) : NULL;
    libcurl.free(part);
    return copy;
}

static cubby_value *url_with_path(CURLU *url, const char *start, const char *end) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s%s", start, end);
    libcurl.url_set(url, CURLUPART_PATH, cubby_as_string(path, end), 0);
    CUBBY_AUTO_FREE char *whole = url_part(url, CURLUPART_URL, 0);
    return cubby_string(whole);
}

static bool cut_end(char *path, const char *end) {
    bool there = cubby_text_ends_with(cubby_text_of(path), end);
    if (there) {
        path[strlen(path) - strlen(end)] = '\0';
    }
    return there;
}

/* Sets the dialect, takes any endpoint off `path`, and gives what must come before it again. */
static const char *choose_dialect(address *self, const char *api, const char *host, char *path) {
    const dialect *named = NULL, *by_endpoint = NULL;
    while (cut_end(path, "/")) {
    }
    for (size_t i = 0; i < DIALECT_COUNT; i++) {
        const dialect *each = dialects[i];
        named = api && strcasecmp(api, each->name) == 0 ? each : named;
        by_endpoint = !by_endpoint && cut_end(path, each->endpoint) ? each : by_endpoint;
        self->provider = each->host && strcmp(host, each->host) == 0 ? each : self->provider;
    }
    bool versioned = cut_end(path, "/v1");
    /* DeepSeek, Kimi, Zhipu and gateways serve Anthropic's API under this name. */
    bool anthropic = cubby_text_ends_with(cubby_text_of(path), "/anthropic");
    self->dialect = api              ? named
                    : by_endpoint    ? by_endpoint
                    : self->provider ? self->provider
                    : anthropic      ? &dialect_messages
                                     : &dialect_chat;
    return versioned || (self->dialect == &dialect_messages && !by_endpoint) ? "/v1" : "";
}

int address_parse(const char *base, const char *api, address *parsed, cubby_error *error) {
    CUBBY_TRY(libcurl_load(error));
    CUBBY_CLEANUP(url_clear) CURLU *url = libcurl.url();
    bool secure = strncasecmp(base, "https://", 8) == 0;
    if ((!secure && strncasecmp(base, "http://", 7) != 0) ||
        libcurl.url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the model's URL is not valid; it should look like "
                          "http://127.0.0.1:11434/v1");
    }
    CUBBY_AUTO_FREE char *host = url_part(url, CURLUPART_HOST, 0);
    CUBBY_AUTO_FREE char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    CUBBY_AUTO_FREE char *path = url_part(url, CURLUPART_PATH, 0);
    if (!host || !port || !path) {
        return cubby_fail_memory(error);
    }
    for (char *letter = host; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    const char *version = choose_dialect(parsed, api, host, path);
    if (!parsed->dialect) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the model's API is " DIALECT_NAMES ", not \"%.40s\"", api);
    }
    CUBBY_AUTO_VALUE cubby_value *whole = cubby_string_printf("%s%s", path, version);
    parsed->url = url_with_path(url, cubby_as_string(whole, ""), parsed->dialect->endpoint);
    parsed->root = *version ? cubby_string(path) : NULL;
    parsed->place = cubby_string_printf("%s:%s", host, port);
    parsed->site = cubby_string_printf("http%s://%s:%s", secure ? "s" : "", host, port);
    parsed->loopback = strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0 ||
                       strcmp(host, "[::1]") == 0;
    bool complete = cubby_value_is(parsed->url, CUBBY_STRING) && !cubby_value_failed(parsed->site);
    return complete ? 0 : cubby_fail_memory(error);
}

cubby_value *address_beside(const address *self, const char *path) {
    CUBBY_CLEANUP(url_clear) CURLU *url = libcurl.url();
    libcurl.url_set(url, CURLUPART_URL, cubby_as_string(self->url, ""), 0);
    return url_with_path(url, cubby_as_string(self->root, ""), path);
}
