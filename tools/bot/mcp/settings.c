/* One server's keys. Those that only another client has a use for are passed over. */
#include "tools/bot/mcp/settings.h"

#include "tools/bot/mcp/secrets.h"
#include "tools/bot/mcp/variables.h"
#include "tools/http/url.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define MAX_NAME_BYTES 100
#define MAX_VALUE_BYTES ((size_t)128 << 10)
#define MAX_KEY_BYTES 32
#define USUAL_TIMEOUT_MS 60000
#define USUAL_START_MS 120000 /* npx and uvx download the server when they first start it. */
#define MAX_TIMEOUT_S 3600
#define BOX_PREFIX "SANDBOX_ENV_"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_-"

/* A key, in lower case and without _ or -, and what it is read as. */
static const char *const known_keys[][2] = {
    {"command", "command"},
    {"args", "args"},
    {"env", "env"},
    {"environment", "env"},
    {"envfile", "envFile"},
    {"cwd", "cwd"},
    {"url", "url"},
    {"serverurl", "url"},
    {"httpurl", "url"},
    {"baseurl", "url"},
    {"headers", "headers"},
    {"type", "type"},
    {"transport", "type"},
    {"transporttype", "type"},
    {"disabled", "disabled"},
    {"enabled", "enabled"},
    {"isactive", "enabled"},
    {"timeout", "timeout"},
    {"startuptimeout", "startupTimeout"},
    {"includetools", "includeTools"},
    {"enabledtools", "includeTools"},
    {"excludetools", "excludeTools"},
    {"disabledtools", "excludeTools"},
};

typedef struct reader {
    const char *folder;
    bool replaces;
    cubby_value *keys; /* What was given, by the names above. */
    cubby_value *used; /* The variables' names. */
    cubby_value *secrets, *server;
} reader;

static void reader_clear(reader *self) {
    cubby_value_clear(&self->keys);
    cubby_value_clear(&self->used);
    cubby_value_clear(&self->secrets);
    cubby_value_clear(&self->server);
}

mcp_settings mcp_settings_init(void) {
    return (mcp_settings){cubby_array(), cubby_array()};
}

void mcp_settings_clear(mcp_settings *self) {
    cubby_value_clear(&self->servers);
    cubby_value_clear(&self->variables);
}

static bool is_spelling(const char *typed, const char *word) {
    for (; *typed; typed++) {
        if (*typed != '_' && *typed != '-' && tolower((unsigned char)*typed) != *word++) {
            return false;
        }
    }
    return !*word;
}

static void sort_keys(reader *self, const cubby_value *given) {
    cubby_value *ignored = cubby_array();
    for (size_t i = 0; i < cubby_count(given); i++) {
        cubby_text typed = cubby_key_at(given, i);
        const char *key = NULL;
        for (size_t at = 0; at < CUBBY_COUNT(known_keys); at++) {
            key = is_spelling(typed.data, known_keys[at][0]) ? known_keys[at][1] : key;
        }
        if (key && !cubby_value_is(cubby_at(given, i), CUBBY_NULL)) {
            cubby_object_set_take(self->keys, key, cubby_value_ref(cubby_at(given, i)));
        } else if (!key && typed.size <= MAX_KEY_BYTES &&
                   !typed.data[strspn(typed.data, LETTERS)]) {
            cubby_array_push_take(ignored, cubby_string_text(typed));
        }
    }
    cubby_object_set_take(self->server, "ignored", ignored);
}

/* A number or a truth counts as the text that stands for it. */
static int read_text(reader *self, const char *key, const cubby_value *given, cubby_value **text,
                     cubby_error *error) {
    cubby_type type = cubby_value_type(given);
    bool is_bare = type == CUBBY_BOOL || type == CUBBY_INT || type == CUBBY_FLOAT;
    CUBBY_AUTO_VALUE cubby_value *written = is_bare ? cubby_json_string(given) : NULL;
    const char *string = type == CUBBY_NULL ? "" : cubby_as_string(written ?: given, NULL);
    if (!string) {
        return cubby_fail(error, CUBBY_INVALID, "%s takes text, not a list or keys", key);
    }
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_VALUE_BYTES);
    CUBBY_TRY(self->replaces ? mcp_variables_replace(&out, string, self->folder, self->used, error)
                             : 0);
    *text = self->replaces ? cubby_string_text(cubby_buffer_text(&out)) : cubby_string(string);
    return 0;
}

static int read_word(reader *self, const char *key, cubby_value **word, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    CUBBY_TRY(read_text(self, key, cubby_get(self->keys, key), &text, error));
    *word = cubby_string_text(cubby_text_trim(cubby_as_text(text)));
    return 0;
}

/* Appends to `list`. One value may stand for a list. */
static int read_list(reader *self, const char *key, cubby_value *list, cubby_error *error) {
    const cubby_value *given = cubby_get(self->keys, key);
    bool is_list = cubby_value_is(given, CUBBY_ARRAY);
    for (size_t i = 0; i < (is_list ? cubby_count(given) : given != NULL); i++) {
        cubby_value *text = NULL;
        CUBBY_TRY(read_text(self, key, is_list ? cubby_at(given, i) : given, &text, error));
        cubby_array_push_take(list, text);
    }
    return 0;
}

/* Sets each in `pairs`. Any of them may be a secret. */
static int read_pairs(reader *self, const char *key, cubby_value *pairs, cubby_error *error) {
    const cubby_value *given = cubby_get(self->keys, key);
    if (given && !cubby_value_is(given, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "%s takes names, each with a value", key);
    }
    for (size_t i = 0; i < cubby_count(given); i++) {
        cubby_text name = cubby_key_at(given, i);
        if (name.size == 0 || strcspn(name.data, "=: \t\r\n") != name.size) {
            return cubby_fail(error, CUBBY_INVALID, "a name under %s holds a space, : or =", key);
        }
        cubby_value *text = NULL;
        CUBBY_TRY(read_text(self, key, cubby_at(given, i), &text, error));
        mcp_secrets_add(self->secrets, name, cubby_as_text(text));
        cubby_object_set_text_take(pairs, name, text);
    }
    return 0;
}

/* Gives 1, 0, or a failure. */
static int read_truth(reader *self, const char *key, bool usual, cubby_error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    CUBBY_AUTO_VALUE cubby_value *word = NULL;
    CUBBY_TRY(read_word(self, key, &word, error));
    for (size_t i = 0; i < CUBBY_COUNT(words); i++) {
        if (is_spelling(cubby_as_text(word).data, words[i])) {
            return (int)(i % 2);
        }
    }
    return cubby_as_text(word).size == 0
               ? usual
               : cubby_fail(error, CUBBY_INVALID, "%s takes true or false", key);
}

/* Some clients count it in seconds, and some in milliseconds. */
static int read_duration(reader *self, const char *key, const char *as, int64_t usual_ms,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *word = NULL;
    CUBBY_TRY(read_word(self, key, &word, error));
    char *unit = NULL;
    double number = strtod(cubby_as_text(word).data, &unit);
    unit += strspn(unit, " ");
    bool in_ms = strcasecmp(unit, "ms") == 0 || (!*unit && number > MAX_TIMEOUT_S);
    double ms = cubby_as_text(word).size == 0          ? (double)usual_ms
                : in_ms                                ? number
                : strcasecmp(unit, "m") == 0           ? number * 60000
                : !*unit || strcasecmp(unit, "s") == 0 ? number * 1000
                                                       : 0;
    if (!(ms >= 1 && ms <= MAX_TIMEOUT_S * 1000)) {
        return cubby_fail(error, CUBBY_INVALID, "%s takes seconds, above 0 and up to %d", key,
                          MAX_TIMEOUT_S);
    }
    cubby_object_set_take(self->server, as, cubby_int((int64_t)ms));
    return 0;
}

static cubby_value *with_home(const char *path) {
    return strncmp(path, "~/", 2) == 0 && getenv("HOME")
               ? cubby_string_printf("%s%s", getenv("HOME"), path + 1)
               : cubby_string(path);
}

static cubby_value *path_from(const char *folder, const char *given) {
    CUBBY_AUTO_VALUE cubby_value *path = with_home(given);
    const char *text = cubby_as_text(path).data;
    return *text == '/' ? CUBBY_MOVE(path)
           : *text      ? cubby_string_printf("%s/%s", folder, text)
                        : cubby_string(folder);
}

/* Some clients take a whole line as the command. */
static int split_line(cubby_value *words, const char *cwd, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *line = cubby_value_ref(cubby_at(words, 0));
    const char *rest = cubby_as_text(line).data;
    CUBBY_AUTO_VALUE cubby_value *path = path_from(cwd, rest);
    if (cubby_count(words) != 1 || !strchr(rest, ' ') ||
        access(cubby_as_text(path).data, F_OK) == 0) {
        return 0;
    }
    if (strpbrk(rest, "\"'\\|&;<>")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "no shell reads the command. Give it the program alone, and list the "
                          "rest under args");
    }
    cubby_array_remove(words, 0, 1);
    for (size_t size = 0; *(rest += strspn(rest, " ")); rest += size) {
        size = strcspn(rest, " ");
        cubby_array_push_take(words, cubby_string_text((cubby_text){rest, size}));
    }
    return 0;
}

static int read_command(reader *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *words = cubby_array(), *env = mcp_variables_base(), *given = NULL;
    if (cubby_get(self->keys, "envFile")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "envFile is not read. List its variables under env, as \"${NAME}\"");
    }
    CUBBY_TRY(read_word(self, "cwd", &given, error));
    CUBBY_AUTO_VALUE cubby_value *cwd = path_from(self->folder, cubby_as_text(given).data);
    CUBBY_TRY(read_list(self, "command", words, error));
    CUBBY_TRY(split_line(words, cubby_as_text(cwd).data, error));
    if (cubby_as_text(cubby_at(words, 0)).size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "its command is empty");
    }
    CUBBY_TRY(read_list(self, "args", words, error));
    cubby_array_set_take(words, 0, with_home(cubby_as_text(cubby_at(words, 0)).data));
    mcp_variables_widen_path(env, cubby_as_text(cubby_at(words, 0)).data);
    CUBBY_TRY(read_pairs(self, "env", env, error));
    for (size_t i = 1; i < cubby_count(words); i++) {
        cubby_text before = cubby_as_text(cubby_at(words, i - 1));
        bool follows_flag = cubby_text_starts_with(before, "--") && !strchr(before.data, '=');
        mcp_secrets_add(self->secrets, follows_flag ? before : cubby_text_of(""),
                        cubby_as_text(cubby_at(words, i)));
    }
    cubby_object_set_take(self->server, "command", CUBBY_MOVE(words));
    cubby_object_set_take(self->server, "env", CUBBY_MOVE(env));
    cubby_object_set_take(self->server, "cwd", CUBBY_MOVE(cwd));
    return 0;
}

static int read_url(reader *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url = NULL, *pairs = cubby_object(), *headers = cubby_array();
    CUBBY_TRY(read_word(self, "url", &url, error));
    if (!http_url_parse(cubby_as_text(url).data, &(http_url){0})) {
        return cubby_fail(error, CUBBY_INVALID,
                          "url takes an address that starts with http:// or https://");
    }
    mcp_secrets_add(self->secrets, cubby_text_of(""), cubby_as_text(url));
    CUBBY_TRY(read_pairs(self, "headers", pairs, error));
    for (size_t i = 0; i < cubby_count(pairs); i++) {
        const char *name = cubby_key_at(pairs, i).data;
        cubby_text value = cubby_text_trim(cubby_as_text(cubby_at(pairs, i)));
        if (strcspn(value.data, "\r\n") < value.size) {
            return cubby_fail(error, CUBBY_INVALID, "a value under headers holds a line break");
        }
        if (strcasecmp(name, "accept") != 0 && strcasecmp(name, "content-type") != 0) {
            cubby_array_push_take(
                headers, cubby_string_printf("%s: %.*s", name, (int)value.size, value.data));
        }
    }
    cubby_object_set_take(self->server, "url", CUBBY_MOVE(url));
    cubby_object_set_take(self->server, "headers", CUBBY_MOVE(headers));
    return 0;
}

static int read_transport(reader *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *word = NULL, *url = NULL;
    CUBBY_TRY(read_word(self, "type", &word, error));
    CUBBY_TRY(read_word(self, "url", &url, error));
    const char *type = cubby_as_text(word).data;
    bool has_url = cubby_as_text(url).size > 0, has_command = cubby_get(self->keys, "command");
    bool is_stdio = is_spelling(type, "stdio") || is_spelling(type, "local");
    bool is_http = is_spelling(type, "http") || is_spelling(type, "streamablehttp") ||
                   is_spelling(type, "remote");
    if (is_spelling(type, "sse")) {
        return cubby_fail(error, CUBBY_INVALID, "%s", MCP_OLD_TRANSPORT);
    }
    if (*type && !is_stdio && !is_http) {
        return cubby_fail(error, CUBBY_INVALID, "type takes stdio or http");
    }
    if (is_stdio ? !has_command : is_http ? !has_url : has_url == has_command) {
        return cubby_fail(error, CUBBY_INVALID, "it needs %s",
                          is_stdio  ? "a command"
                          : is_http ? "a url"
                                    : "either a command or a url");
    }
    return is_http || (!is_stdio && has_url) ? read_url(self, error) : read_command(self, error);
}

static int note_variables(reader *self, cubby_value *variables, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(self->used); i++) {
        cubby_text name = cubby_as_text(cubby_at(self->used, i));
        if (cubby_text_starts_with(name, BOX_PREFIX)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "every box gets %.100s. Use a variable whose name does not start "
                              "with " BOX_PREFIX,
                              name.data);
        }
        if (!mcp_variable_is_common(name.data)) {
            CUBBY_AUTO_VALUE cubby_value *value = cubby_string_text(
                cubby_text_trim(cubby_text_skip_bom(cubby_text_of(getenv(name.data)))));
            mcp_secrets_add(self->secrets, name, cubby_as_text(value));
            cubby_array_push_take(variables, cubby_string_text(name));
        }
    }
    return 0;
}

static int read_server(reader *self, const cubby_value *given, cubby_error *error) {
    if (!cubby_value_is(given, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "it needs keys, such as command or url");
    }
    sort_keys(self, given);
    int disabled = read_truth(self, "disabled", false, error);
    CUBBY_TRY(disabled);
    int enabled = read_truth(self, "enabled", true, error);
    CUBBY_TRY(enabled);
    if (disabled || !enabled) {
        cubby_object_set_take(self->server, "disabled", cubby_bool(true));
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *only = cubby_array(), *without = cubby_array();
    CUBBY_TRY(read_transport(self, error));
    CUBBY_TRY(read_duration(self, "timeout", "timeout_ms", USUAL_TIMEOUT_MS, error));
    CUBBY_TRY(read_duration(self, "startupTimeout", "start_ms", USUAL_START_MS, error));
    CUBBY_TRY(read_list(self, "includeTools", only, error));
    CUBBY_TRY(read_list(self, "excludeTools", without, error));
    if (cubby_get(self->keys, "includeTools")) {
        cubby_object_set_take(self->server, "only", CUBBY_MOVE(only));
    }
    cubby_object_set_take(self->server, "without", CUBBY_MOVE(without));
    return 0;
}

static int check_name(const mcp_settings *self, const char *name, cubby_error *error) {
    bool is_plain = *name && strlen(name) <= MAX_NAME_BYTES;
    for (const char *at = name; *at; at++) {
        is_plain &= !iscntrl((unsigned char)*at);
    }
    if (!is_plain) {
        return cubby_fail(error, CUBBY_INVALID,
                          "an MCP server's name takes 1 to %d bytes on one line", MAX_NAME_BYTES);
    }
    size_t enabled = 0;
    for (size_t i = 0; i < cubby_count(self->servers); i++) {
        enabled += !cubby_get(cubby_at(self->servers, i), "disabled");
        if (strcasecmp(name, cubby_get_string(cubby_at(self->servers, i), "name", "")) == 0) {
            return cubby_fail(error, CUBBY_INVALID, "two MCP servers are named %s", name);
        }
    }
    return enabled < MCP_MAX_SERVERS
               ? 0
               : cubby_fail(error, CUBBY_LIMIT, "there may be %d MCP servers at most",
                            MCP_MAX_SERVERS);
}

int mcp_settings_add(mcp_settings *self, const char *name, const cubby_value *given,
                     const char *folder, const cubby_value *replaced, cubby_error *error) {
    CUBBY_TRY(check_name(self, name, error));
    CUBBY_CLEANUP(reader_clear)
    reader read = {folder,
                   .replaces = !replaced,
                   .keys = cubby_object(),
                   .used = replaced ? cubby_value_copy(replaced) : cubby_array(),
                   .secrets = cubby_object(),
                   .server = CUBBY_OBJECT_OF({"name", cubby_string(name)})};
    if (read_server(&read, given, error) < 0 || note_variables(&read, self->variables, error) < 0) {
        return cubby_error_prefix(error, "the MCP server %s", name);
    }
    cubby_object_set_take(read.server, "secrets", CUBBY_MOVE(read.secrets));
    cubby_array_push_take(self->servers, CUBBY_MOVE(read.server));
    return 0;
}
