/* A server repeats its secrets by accident: in a trace, a refusal, or a list of its variables. */
#include "tools/bot/mcp/secrets.h"

#include "tools/http/url.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define HIDDEN "[hidden]"
#define MIN_BYTES 6      /* A shorter one would be found in ordinary words. */
#define MIN_KEY_BYTES 16 /* Of a word that only its look gives away. */
#define MAX_HIDDEN_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

static bool ends_like(cubby_text name, const char *end) {
    size_t size = strlen(end);
    return name.size >= size && strncasecmp(name.data + name.size - size, end, size) == 0;
}

static bool ends_like_any(cubby_text name, const char *const *ends) {
    while (*ends && !ends_like(name, *ends)) {
        ends++;
    }
    return *ends != NULL;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool names_a_secret(cubby_text name, cubby_text value) {
    return !ends_like_any(
               name, WORDS("project_key", "sort_key", "partition_key", "primary_key", "bypass")) &&
           ((ends_like(name, "key") && value.size >= 8) ||
            ends_like_any(name,
                          WORDS("token", "secret", "password", "passwd", "pass", "_pwd", "_pat",
                                "passphrase", "credentials", "auth", "cookie", "apikey", "api_key",
                                "api-key", "sig", "signature", "authorization")));
}

/* However random its value looks, results need it. */
static bool names_a_place(cubby_text name) {
    return ends_like_any(name, WORDS("id", "ids", "host", "hostname", "domain", "dir", "directory",
                                     "folder", "file", "path", "root", "bucket", "database",
                                     "project", "ref", "name", "user"));
}

/* Images' default passwords, and switches such as USE_AUTH=disabled. Anybody can guess them, and
 * data is full of them. */
static bool is_commonplace(cubby_text text) {
    return CUBBY_TEXT_IS_ONE_OF(text, "postgres", "mariadb", "mongodb", "elastic", "grafana",
                                "password", "secret", "changeme", "example", "default", "123456",
                                "12345678", "enabled", "disabled", "required", "optional", "bearer",
                                "oauth2");
}

static void keep(cubby_value *secrets, cubby_text text, bool sure) {
    sure &= !is_commonplace(text);
    if (text.size >= MIN_BYTES && (sure || !cubby_get_text_key(secrets, text))) {
        cubby_object_set_text_take(secrets, text, cubby_bool(sure));
    }
}

/* Also as JSON and a URL spell it. */
static void keep_spellings(cubby_value *secrets, cubby_text text, bool sure) {
    if (text.size < MIN_BYTES) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *string = cubby_string_text(text);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(string);
    CUBBY_AUTO_BUFFER cubby_buffer escaped = cubby_buffer_init(3 * text.size);
    cubby_text quoted = cubby_as_text(json);
    http_url_escape(&escaped, text);
    keep(secrets, text, sure);
    keep(secrets, cubby_buffer_text(&escaped), sure);
    if (quoted.size > 2) {
        keep(secrets, (cubby_text){quoted.data + 1, quoted.size - 2}, sure);
    }
}

/* Takes what comes before the first of `ends` off the front, and that sign too. */
static cubby_text take_until(cubby_text *rest, const char *ends) {
    size_t size = 0;
    while (size < rest->size && !strchr(ends, rest->data[size])) {
        size++;
    }
    cubby_text taken = {rest->data, size};
    size += size < rest->size;
    *rest = (cubby_text){rest->data + size, rest->size - size};
    return taken;
}

/* In a name, such as reports-2026-q1 or SalesReportsOfLastYear, the kinds of sign seldom change. */
static bool looks_random(cubby_text word) {
    size_t at_digits = 0, at_capitals = 0;
    for (size_t i = 1; i < word.size; i++) {
        unsigned char before = (unsigned char)word.data[i - 1], now = (unsigned char)word.data[i];
        at_digits += isalnum(before) && isalnum(now) && !isdigit(before) != !isdigit(now);
        at_capitals += islower(before) && isupper(now);
    }
    return word.size >= MIN_KEY_BYTES &&
           (at_digits >= 4 || 5 * (at_digits + at_capitals) > word.size);
}

static void add_random_words(cubby_value *secrets, cubby_text rest) {
    while (rest.size > 0) {
        cubby_text word = take_until(&rest, " /:@?&=#.,;\"'{}\n");
        if (looks_random(word)) {
            keep_spellings(secrets, word, true);
        }
    }
}

static void add_url(cubby_value *secrets, cubby_text after_scheme) {
    cubby_text rest = after_scheme, place = take_until(&rest, "?#");
    cubby_text authority = take_until(&place, "/");
    const char *at = memrchr(authority.data, '@', authority.size);
    if (at) {
        cubby_text password = {authority.data, (size_t)(at - authority.data)};
        add_random_words(secrets, password);
        keep_spellings(secrets, password, memchr(password.data, ':', password.size) != NULL);
        take_until(&password, ":");
        keep_spellings(secrets, password, true);
    }
    keep_spellings(secrets, place, false);
    add_random_words(secrets, place);
    add_random_words(secrets, rest);
    while (rest.size > 0) {
        cubby_text value = take_until(&rest, "&#"), name = take_until(&value, "=");
        keep_spellings(secrets, value, names_a_secret(name, value));
    }
}

void mcp_secrets_add(cubby_value *secrets, cubby_text name, cubby_text value) {
    bool is_path = cubby_text_starts_with(value, "/") || cubby_text_starts_with(value, "./") ||
                   cubby_text_starts_with(value, "~/");
    if (is_path && access(value.data, F_OK) == 0) {
        return;
    }
    bool named = names_a_secret(name, value);
    const char *scheme_end = memmem(value.data, value.size, "://", 3);
    if (named || (name.size > 0 && !scheme_end)) {
        keep_spellings(secrets, value, named);
    }
    cubby_text rest = value, first = take_until(&rest, " ");
    if (named && (ends_like(first, "bearer") || ends_like(name, "authorization"))) {
        keep_spellings(secrets, rest, true);
    }
    if (scheme_end) {
        size_t skipped = (size_t)(scheme_end - value.data) + 3;
        add_url(secrets, (cubby_text){value.data + skipped, value.size - skipped});
    }
    /* Such as "Authorization: Bearer X" as an argument, or "Host=db;Password=X". */
    for (rest = value; !named && !scheme_end && rest.size > 0;) {
        cubby_text inner = take_until(&rest, ";,{}"), key = take_until(&inner, "=:");
        key.size -= cubby_text_ends_with(key, "\"");
        inner = cubby_text_trim(inner);
        if (inner.size > 1 && inner.data[0] == '"') {
            inner = (cubby_text){inner.data + 1, inner.size - 2};
        }
        if (names_a_secret(key, inner)) {
            CUBBY_AUTO_VALUE cubby_value *whole = cubby_string_text(inner);
            mcp_secrets_add(secrets, key, cubby_as_text(whole));
        }
    }
    if (named || !(is_path || names_a_place(name))) {
        add_random_words(secrets, scheme_end
                                      ? (cubby_text){value.data, (size_t)(scheme_end - value.data)}
                                      : value);
    }
}

/* Marks each byte that is part of a secret, so that secrets may overlap. NULL if none is. */
static bool *find_all(const cubby_value *secrets, cubby_text text, bool all, bool *found) {
    bool *marks = NULL;
    for (size_t i = 0; i < cubby_count(secrets); i++) {
        cubby_text secret = cubby_key_at(secrets, i);
        const char *at = all || cubby_as_bool(cubby_at(secrets, i), true) ? text.data : NULL;
        while (at &&
               (at = memmem(at, text.size - (size_t)(at - text.data), secret.data, secret.size))) {
            *found = true;
            marks = marks ?: calloc(text.size, sizeof *marks);
            if (!marks) {
                return NULL;
            }
            memset(marks + (at - text.data), true, secret.size);
            at += secret.size;
        }
    }
    return marks;
}

/* False, with nothing appended, if there is nothing to hide. */
static bool append_hidden(cubby_buffer *out, const cubby_value *secrets, cubby_text text,
                          bool all) {
    bool found = false;
    CUBBY_AUTO_FREE bool *marks = find_all(secrets, text, all, &found);
    for (size_t start = 0, end = 0; marks && start < text.size; start = end) {
        while (end < text.size && marks[end] == marks[start]) {
            end++;
        }
        cubby_buffer_append_text(out, marks[start] ? cubby_text_of(HIDDEN)
                                                   : (cubby_text){text.data + start, end - start});
    }
    return found;
}

cubby_value *mcp_secrets_hide_all(const cubby_value *secrets, cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_HIDDEN_BYTES);
    return append_hidden(&out, secrets, text, true) ? cubby_string_take(&out)
                                                    : cubby_string_text(text);
}

cubby_value *mcp_secrets_hide(const cubby_value *secrets, const cubby_value *value) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_HIDDEN_BYTES);
    if (append_hidden(&out, secrets, cubby_as_text(value), false)) {
        return cubby_value_is(value, CUBBY_BYTES) ? cubby_bytes_take(&out)
                                                  : cubby_string_take(&out);
    }
    if (cubby_count(secrets) == 0 || cubby_count(value) == 0) {
        return cubby_value_ref(value);
    }
    bool is_list = cubby_value_is(value, CUBBY_ARRAY);
    cubby_value *made = is_list ? cubby_array() : cubby_object();
    for (size_t i = 0; i < cubby_count(value); i++) {
        cubby_value *member = mcp_secrets_hide(secrets, cubby_at(value, i));
        cubby_text key = cubby_key_at(value, i);
        cubby_buffer_truncate(&out, 0);
        key = append_hidden(&out, secrets, key, false) ? cubby_buffer_text(&out) : key;
        is_list ? cubby_array_push_take(made, member)
                : cubby_object_set_text_take(made, key, member);
    }
    return made;
}
