/* Matching hosts against names, wildcards, networks and regexes. */
#include "box/proxy/pattern.h"

#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_PATTERN_BYTES 512
#define MAX_REGEX_STEPS 10000

typedef struct pattern {
    endpoint place; /* Port 0 is any. */
    bool wildcard;  /* Any name under `place.host`; any host at all if that is empty. */
    unsigned bits;
} pattern;

/* A regex must match the whole name, so that `~example\.com` does not let in example.com.evil. */
static pcre2_code *regex_compile(cubby_text text) {
    int code;
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)text.data + 1, text.size - 1,
                         PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_CASELESS, &code, &offset, NULL);
}

static pattern_match regex_match(cubby_text text, const char *host) {
    pcre2_code *regex = regex_compile(text);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    int result = PCRE2_ERROR_NOMEMORY;
    if (regex != NULL && data != NULL && context != NULL) {
        pcre2_set_match_limit(context, MAX_REGEX_STEPS);
        result = pcre2_match(regex, (PCRE2_SPTR)host, strlen(host), 0, 0, data, context);
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
    pcre2_code_free(regex);
    return result >= 0 ? MATCH_HOST : result == PCRE2_ERROR_NOMATCH ? MATCH_NONE : MATCH_UNKNOWN;
}

/* Reads NETWORK/BITS or NETWORK/BITS:PORT. */
static bool network_parse(cubby_text text, const char *slash, pattern *parsed) {
    size_t digits = strcspn(slash + 1, ":");
    unsigned port = 0;
    if (!endpoint_parse((cubby_text){text.data, (size_t)(slash - text.data)}, 0, &parsed->place) ||
        parsed->place.literal.family == 0 || parsed->place.port != 0 ||
        (slash[1 + digits] == ':' &&
         !number_parse(cubby_text_of(slash + 2 + digits), 65535, &port))) {
        return false;
    }
    parsed->place.port = (uint16_t)port;
    return number_parse((cubby_text){slash + 1, digits},
                        parsed->place.literal.family == AF_INET ? 32 : 128, &parsed->bits);
}

static bool pattern_parse(cubby_text text, pattern *parsed) {
    *parsed = (pattern){.wildcard = cubby_text_starts_with(text, "*")};
    const char *slash = strchr(text.data, '/');
    if (cubby_text_equals(text, "*")) {
        return true;
    }
    if (parsed->wildcard) {
        return cubby_text_starts_with(text, "*.") &&
               endpoint_parse(cubby_text_of(text.data + 2), 0, &parsed->place) &&
               parsed->place.literal.family == 0;
    }
    if (slash != NULL) {
        return network_parse(text, slash, parsed);
    }
    bool good = endpoint_parse(text, 0, &parsed->place);
    parsed->bits = parsed->place.literal.family == AF_INET ? 32 : 128;
    return good;
}

static bool pattern_is_good(cubby_text text) {
    if (text.size == 0 || text.size > MAX_PATTERN_BYTES || cubby_text_has_nul(text)) {
        return false;
    }
    if (text.data[0] == '~') {
        pcre2_code *regex = regex_compile(text);
        pcre2_code_free(regex);
        return regex != NULL;
    }
    pattern parsed;
    return pattern_parse(text, &parsed);
}

int patterns_check(const cubby_value *list, const char *what, cubby_error *error) {
    if ((!cubby_value_is(list, CUBBY_NULL) && !cubby_value_is(list, CUBBY_ARRAY)) ||
        cubby_count(list) > MAX_PATTERNS) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be a list of at most %d host patterns",
                          what, MAX_PATTERNS);
    }
    for (size_t i = 0; i < cubby_count(list); i++) {
        cubby_text text = cubby_as_text(cubby_at(list, i));
        if (!pattern_is_good(text)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "%s: \"%.200s\" is not a host pattern; write example.com, "
                              "*.example.com, an address or a CIDR block, each with an optional "
                              ":PORT, or ~REGEX",
                              what, text.data);
        }
    }
    return 0;
}

static bool host_matches(const pattern *wanted, const endpoint *place, const ip_address *address) {
    if (wanted->place.literal.family != 0) {
        return ip_within(address, &wanted->place.literal, wanted->bits);
    }
    size_t size = strlen(wanted->place.host);
    cubby_text host = cubby_text_of(place->host);
    if (!wanted->wildcard) {
        return cubby_text_equals(host, wanted->place.host);
    }
    return size == 0 || (place->literal.family == 0 && host.size > size &&
                         host.data[host.size - size - 1] == '.' &&
                         cubby_text_ends_with(host, wanted->place.host));
}

pattern_match patterns_match(const cubby_value *list, const endpoint *place,
                             const ip_address *address) {
    pattern_match best = MATCH_NONE;
    for (size_t i = 0; i < cubby_count(list); i++) {
        cubby_text text = cubby_as_text(cubby_at(list, i));
        pattern wanted;
        pattern_match match = MATCH_NONE;
        if (text.data[0] == '~') {
            match = regex_match(text, place->host);
        } else if (pattern_parse(text, &wanted) && host_matches(&wanted, place, address)) {
            match = wanted.place.port == 0             ? MATCH_HOST
                    : wanted.place.port == place->port ? MATCH_HOST_AND_PORT
                                                       : MATCH_NONE;
        }
        best = match > best ? match : best;
    }
    return best;
}
