/* Checking credential rules, and finding the one for a request. */
#include "box/proxy/rules.h"

#include "box/proxy/pattern.h"
#include "sdk/core/fields.h"

#include <string.h>

#define MAX_RULES 100
#define MAX_RULE_ITEMS 100
#define MAX_VALUE_BYTES 16384

static bool is_header_name(cubby_text name) {
    static const char token[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "!#$%&'*+-.^_`|~";
    return name.size > 0 && name.size <= 256 && strspn(name.data, token) == name.size;
}

static bool is_one_line(const cubby_value *value) {
    cubby_text text = cubby_as_text(value);
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < ' ' && text.data[i] != '\t') {
            return false;
        }
    }
    return cubby_value_is(value, CUBBY_STRING) && text.size <= MAX_VALUE_BYTES;
}

static bool is_header(const cubby_value *header) {
    cubby_text name = cubby_get_text(header, "name");
    return is_header_name(name) && !message_header_is_ours(name.data) &&
           is_one_line(cubby_get(header, "value"));
}

static bool is_header_condition(const cubby_value *condition) {
    const char *text = cubby_as_string(condition, "");
    return is_one_line(condition) && text[0] != ':' && strchr(text, ':') != NULL;
}

/* A path pattern without its stars, and which end they stood at. */
typedef struct path_pattern {
    cubby_text fixed;
    bool open_start, open_end;
} path_pattern;

static path_pattern path_pattern_of(cubby_text text) {
    size_t stars = cubby_text_ends_with(text, "/**") ? 3 : cubby_text_ends_with(text, "/*") ? 2 : 0;
    if (stars > 0 || cubby_text_equals(text, "*")) {
        return (path_pattern){{text.data, stars > 0 ? text.size - stars : 0}, .open_end = true};
    }
    bool open_start = cubby_text_starts_with(text, "*/");
    return (path_pattern){cubby_text_of(text.data + open_start), .open_start = open_start};
}

static bool is_path_pattern(const cubby_value *value) {
    path_pattern pattern = path_pattern_of(cubby_as_text(value));
    return is_one_line(value) && memchr(pattern.fixed.data, '*', pattern.fixed.size) == NULL &&
           (pattern.fixed.size == 0 ? pattern.open_end : pattern.fixed.data[0] == '/');
}

static bool is_variables(const cubby_value *variables) {
    bool good = true;
    for (size_t i = 0; i < cubby_count(variables); i++) {
        good &= is_header_name(cubby_key_at(variables, i)) && is_one_line(cubby_at(variables, i));
    }
    return good;
}

#define LIST FIELD_ARRAY | FIELD_NULL, .maximum = MAX_RULE_ITEMS

/* A misspelt condition must not be passed over: the rule would then cover more than was meant. */
static const field rule_fields[] = {
    {"name", FIELD_ANY},
    {"description", FIELD_ANY},
    {"type", FIELD_ANY},
    {"enabled", FIELD_BOOL | FIELD_NULL},
    {"match_hosts", FIELD_ARRAY | FIELD_NOT_EMPTY | FIELD_REQUIRED},
    {"match_paths", LIST,
     FIELD_EACH(FIELD_STRING, .test = is_path_pattern,
                .wanted = "/exact, /prefix/*, */suffix or *")},
    {"match_headers", LIST,
     FIELD_EACH(FIELD_STRING, .test = is_header_condition, .wanted = "\"name: value\"")},
    {"headers", LIST,
     FIELD_EACH(FIELD_OBJECT, .test = is_header,
                .wanted = "{name, value}, the value one line of text, and the name not one that "
                          "frames the request, such as Host")},
    {"env_vars", FIELD_OBJECT | FIELD_NULL, .maximum = MAX_RULE_ITEMS, .test = is_variables,
     .wanted = "an object of NAME: one line of text"},
    {0},
};

static int rule_check(const cubby_value *rule, cubby_error *error) {
    CUBBY_TRY(fields_check(rule, rule_fields, 0, error));
    return patterns_check(cubby_get(rule, "match_hosts"), "match_hosts", error);
}

int rules_check(const cubby_value *rules, cubby_error *error) {
    static const field list = {"rules", FIELD_ARRAY | FIELD_NULL, .maximum = MAX_RULES};
    CUBBY_TRY(field_check(rules, &list, error));
    for (size_t i = 0; i < cubby_count(rules); i++) {
        cubby_error cause;
        if (rule_check(cubby_at(rules, i), &cause) < 0) {
            return cubby_fail(error, cause.code, "rule %zu (%.100s): %s", i + 1,
                              cubby_get_string(cubby_at(rules, i), "name", "unnamed"),
                              cause.message);
        }
    }
    return 0;
}

static bool rule_covers(const cubby_value *rule, const endpoint *place) {
    return cubby_get_bool(rule, "enabled", true) &&
           (place == NULL ||
            patterns_match(cubby_get(rule, "match_hosts"), place, &place->literal) >= MATCH_HOST);
}

bool rules_cover(const cubby_value *rules, const endpoint *place) {
    for (size_t i = 0; i < cubby_count(rules); i++) {
        const cubby_value *rule = cubby_at(rules, i);
        if (cubby_count(cubby_get(rule, "headers")) > 0 && rule_covers(rule, place)) {
            return true;
        }
    }
    return false;
}

/* A path that a server might read as another one. */
static bool path_is_ambiguous(const char *path) {
    static const char *const signs[] = {"//",  "/./", "/..", "\\",  ";",
                                        "%2f", "%5c", "%2e", "%25", "#"};
    for (size_t i = 0; i < CUBBY_COUNT(signs); i++) {
        if (strcasestr(path, signs[i]) != NULL) {
            return true;
        }
    }
    return cubby_text_ends_with(cubby_text_of(path), "/.");
}

static bool path_matches(path_pattern pattern, cubby_text path) {
    size_t size = pattern.fixed.size;
    if (pattern.open_start) {
        return cubby_text_ends_with(path, pattern.fixed.data);
    }
    return path.size >= size && memcmp(path.data, pattern.fixed.data, size) == 0 &&
           (path.size == size || (pattern.open_end && path.data[size] == '/'));
}

static bool paths_match(const cubby_value *patterns, const char *target) {
    CUBBY_AUTO_FREE char *path = strndup(target, strcspn(target, "?"));
    for (size_t i = 0; path != NULL && i < cubby_count(patterns); i++) {
        path_pattern pattern = path_pattern_of(cubby_as_text(cubby_at(patterns, i)));
        if (path_matches(pattern, cubby_text_of(path))) {
            return !path_is_ambiguous(path);
        }
    }
    return cubby_count(patterns) == 0;
}

static bool headers_match(const cubby_value *conditions, const message *request) {
    for (size_t i = 0; i < cubby_count(conditions); i++) {
        const char *condition = cubby_as_string(cubby_at(conditions, i), ":");
        size_t colon = strcspn(condition, ":");
        CUBBY_AUTO_FREE char *name = strndup(condition, colon);
        const char *value = name == NULL ? NULL : message_header(request, name);
        if (value == NULL ||
            !cubby_text_equals(cubby_text_trim(cubby_text_of(condition + colon + 1)), value)) {
            return false;
        }
    }
    return true;
}

const cubby_value *rules_headers_for(const cubby_value *rules, const endpoint *place,
                                     const message *request) {
    /* This asks the server to send the request's headers back. */
    if (strcmp(message_method(request), "TRACE") == 0) {
        return NULL;
    }
    for (size_t i = 0; i < cubby_count(rules); i++) {
        const cubby_value *rule = cubby_at(rules, i);
        if (rule_covers(rule, place) &&
            paths_match(cubby_get(rule, "match_paths"), message_target(request)) &&
            headers_match(cubby_get(rule, "match_headers"), request)) {
            return cubby_get(rule, "headers");
        }
    }
    return NULL;
}

void rules_add_environment(const cubby_value *rules, cubby_value *environment) {
    for (size_t i = cubby_count(rules); i-- > 0;) {
        if (rule_covers(cubby_at(rules, i), NULL)) {
            cubby_object_merge(environment, cubby_get(cubby_at(rules, i), "env_vars"));
        }
    }
}
