/* Where tokens come from, and what makes one fit. */
#include "box/service/tokens.h"

#include "box/service/door.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

#define TOKEN_VARIABLE "CUBBY_TOKEN"
#define TOKEN_FILE "token"

enum {
    MIN_TOKEN_BYTES = 16,
    MAX_TOKEN_BYTES = 1024,
    MADE_TOKEN_DIGITS = 48,
};

static int add_token(cubby_value *tokens, const char *key, cubby_text written, cubby_error *error) {
    cubby_text token = cubby_text_trim(cubby_text_skip_bom(written));
    bool fit = token.size >= MIN_TOKEN_BYTES && token.size <= MAX_TOKEN_BYTES;
    for (size_t i = 0; fit && i < token.size; i++) {
        fit = token.data[i] > ' ' && token.data[i] <= '~';
    }
    if (!fit) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a token is %d to %d ASCII characters with no space; `openssl rand -hex "
                          "24` makes one",
                          MIN_TOKEN_BYTES, MAX_TOKEN_BYTES);
    }
    cubby_object_set_take(tokens, key, cubby_string_text(token));
    return 0;
}

/* The door whose name, in capitals, is `suffix`. */
static const char *door_named(const door *const *doors, cubby_text suffix) {
    for (const door *const *each = doors; *each; each++) {
        const char *name = (*each)->name;
        if (cubby_text_is_word(suffix, name)) {
            return name;
        }
    }
    return NULL;
}

static int add_variable(const door *const *doors, cubby_value *tokens, cubby_text name,
                        const char *value, cubby_error *error) {
    const char *key = TOKENS_OPERATOR;
    if (!cubby_text_equals(name, TOKEN_VARIABLE)) {
        size_t skipped = strlen(TOKEN_VARIABLE "_");
        key = door_named(doors, (cubby_text){name.data + skipped, name.size - skipped});
    }
    if (!key) {
        return cubby_fail(error, CUBBY_INVALID, "the service has no door of that name");
    }
    return add_token(tokens, key, cubby_text_of(value), error);
}

cubby_value *tokens_from_environment(const struct door *const *doors, cubby_value *problems) {
    cubby_value *tokens = cubby_object();
    for (char **entry = environ; *entry; entry++) {
        cubby_text name = {*entry, strcspn(*entry, "=")};
        bool ours = cubby_text_equals(name, TOKEN_VARIABLE) ||
                    cubby_text_starts_with(name, TOKEN_VARIABLE "_");
        if (!ours || name.data[name.size] != '=' || name.data[name.size + 1] == '\0') {
            continue;
        }
        cubby_error error;
        if (add_variable(doors, tokens, name, name.data + name.size + 1, &error) < 0) {
            cubby_array_push_take(problems, cubby_string_printf("%.*s: %s", (int)name.size,
                                                                name.data, error.message));
        }
    }
    return tokens;
}

int tokens_complete(cubby_value *tokens, int state_fd, const char *state_dir, cubby_error *error) {
    if (cubby_get(tokens, TOKENS_OPERATOR)) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(4 * MAX_TOKEN_BYTES);
    int result = file_read(state_fd, TOKEN_FILE, &text, error);
    if (result == CUBBY_NOT_FOUND) {
        char digits[MADE_TOKEN_DIGITS + 1];
        cubby_random_hex(digits, sizeof digits);
        cubby_buffer_printf(&text, "%s\n", digits);
        result = file_replace(state_fd, TOKEN_FILE, cubby_buffer_text(&text), 0600, error);
    }
    if (result < 0 || add_token(tokens, TOKENS_OPERATOR, cubby_buffer_text(&text), error) < 0) {
        return cubby_error_prefix(error, "%s/" TOKEN_FILE, state_dir);
    }
    cubby_log(CUBBY_LOG_INFO, "the token is in %s/" TOKEN_FILE, state_dir);
    return 0;
}
