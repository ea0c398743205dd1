/* Users give a base with or without its endpoint, and for Anthropic's API often without /v1. */
#include "tools/model/address.h"

#include "tools/http/url.h"

#include <string.h>

const dialect *const dialects[] = {&dialect_chat, &dialect_responses, &dialect_messages};

void address_clear(address *self) {
    cubby_value_clear(&self->url);
    cubby_value_clear(&self->root);
    cubby_value_clear(&self->site);
}

/* `url` with `start` and `end` in the place of its `path`. */
static cubby_value *url_with_path(const char *url, cubby_text path, const char *start,
                                  const char *end) {
    return cubby_string_printf("%.*s%s%s%s", (int)(path.data - url), url, start, end,
                               path.data + path.size);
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
    http_url url;
    if (!http_url_parse(base, &url)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the model's URL is not valid; it should look like "
                          "http://127.0.0.1:11434/v1");
    }
    CUBBY_AUTO_FREE char *path = strndup(url.path.data, url.path.size);
    if (!path) {
        return cubby_fail_memory(error);
    }
    const char *version = choose_dialect(parsed, api, url.host, path);
    if (!parsed->dialect) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the model's API is " DIALECT_NAMES ", not \"%.40s\"", api);
    }
    CUBBY_AUTO_VALUE cubby_value *whole = cubby_string_printf("%s%s", path, version);
    parsed->url =
        url_with_path(base, url.path, cubby_as_string(whole, ""), parsed->dialect->endpoint);
    parsed->root = *version ? cubby_string(path) : NULL;
    parsed->site = cubby_string_printf("http%s://%s:%u", url.secure ? "s" : "", url.host, url.port);
    bool complete = cubby_value_is(parsed->url, CUBBY_STRING) && !cubby_value_failed(parsed->site);
    return complete ? 0 : cubby_fail_memory(error);
}

cubby_value *address_beside(const address *self, const char *path) {
    const char *whole = cubby_as_text(self->url).data;
    http_url url;
    return http_url_parse(whole, &url)
               ? url_with_path(whole, url.path, cubby_as_string(self->root, ""), path)
               : NULL;
}
