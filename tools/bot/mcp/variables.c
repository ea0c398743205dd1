/* Each client has its own way to write a variable, and all of them are read. */
#include "tools/bot/mcp/variables.h"

#include <string.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

static const char *const base_names[] = {"PATH",
                                         "HOME",
                                         "USER",
                                         "LOGNAME",
                                         "SHELL",
                                         "LANG",
                                         "LC_ALL",
                                         "TZ",
                                         "TMPDIR",
                                         "XDG_CACHE_HOME",
                                         "XDG_DATA_HOME",
                                         "XDG_CONFIG_HOME",
                                         "XDG_RUNTIME_DIR",
                                         "SSL_CERT_FILE",
                                         "SSL_CERT_DIR",
                                         "http_proxy",
                                         "https_proxy",
                                         "all_proxy",
                                         "no_proxy",
                                         "HTTP_PROXY",
                                         "HTTPS_PROXY",
                                         "ALL_PROXY",
                                         "NO_PROXY"};

cubby_value *mcp_variables_base(void) {
    cubby_value *base = CUBBY_OBJECT_OF({"PATH", cubby_string("/usr/local/bin:/usr/bin:/bin")});
    for (size_t i = 0; i < CUBBY_COUNT(base_names); i++) {
        const char *value = getenv(base_names[i]);
        bool has_password = value && strcasestr(base_names[i], "proxy") && strchr(value, '@');
        if (value && !has_password) {
            cubby_object_set_take(base, base_names[i], cubby_string(value));
        }
    }
    return base;
}

static bool path_has(const char *path, const char *folder) {
    CUBBY_AUTO_VALUE cubby_value *all = cubby_string_printf(":%s:", path),
                                 *one = cubby_string_printf(":%s:", folder);
    return strstr(cubby_as_text(all).data, cubby_as_text(one).data) != NULL;
}

void mcp_variables_widen_path(cubby_value *env, const char *program) {
    const char *path = cubby_get_string(env, "PATH", ""), *home = getenv("HOME");
    CUBBY_AUTO_VALUE cubby_value *own = cubby_string_printf(
        "%.*s", *program == '/' ? (int)(strrchr(program, '/') - program) : 0, program);
    const char *first = path_has(path, cubby_as_text(own).data) ? "" : cubby_as_text(own).data;
    cubby_object_set_take(env, "PATH",
                          cubby_string_printf("%s%s%s%s%s%s", first, *first ? ":" : "", path,
                                              home ? ":" : "", home ?: "",
                                              home ? "/.local/bin" : ""));
}

bool mcp_variable_is_common(const char *name) {
    bool common = strncmp(name, "CUBBY_", 6) == 0 || strncmp(name, "XDG_", 4) == 0 ||
                  strcmp(name, "LD_LIBRARY_PATH") == 0;
    for (size_t i = 0; i < CUBBY_COUNT(base_names); i++) {
        common |= strcmp(name, base_names[i]) == 0;
    }
    return common;
}

/* `inside` is what stands between ${ and }. */
static int append_variable(cubby_buffer *out, const char *inside, const char *folder,
                           cubby_value *used, cubby_error *error) {
    if (strncmp(inside, "input:", 6) == 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "nobody can be asked for ${input:...}. Write ${NAME}, and set that "
                          "environment variable");
    }
    if (strcmp(inside, "workspaceFolder") == 0) {
        cubby_buffer_append_string(out, folder);
        return 0;
    }
    inside = strcmp(inside, "userHome") == 0 ? "HOME" : inside;
    inside += strncmp(inside, "env:", 4) == 0 ? 4 : 0;
    size_t size = strspn(inside, NAME_LETTERS);
    const char *fallback = strncmp(inside + size, ":-", 2) == 0 ? inside + size + 2 : NULL;
    if (size == 0 || (inside[size] && !fallback)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a variable is written ${NAME}. For the signs themselves, write $${");
    }
    CUBBY_AUTO_VALUE cubby_value *name = cubby_string_text((cubby_text){inside, size});
    const char *value = getenv(cubby_as_text(name).data);
    if (!value && !fallback) {
        return cubby_fail(error, CUBBY_INVALID, "the variable %.100s is not set", inside);
    }
    cubby_text text = cubby_text_trim(cubby_text_skip_bom(cubby_text_of(value)));
    cubby_buffer_append_text(out, text.size > 0 ? text : cubby_text_of(fallback));
    cubby_array_push_take(used, CUBBY_MOVE(name));
    return 0;
}

int mcp_variables_replace(cubby_buffer *out, const char *text, const char *folder,
                          cubby_value *used, cubby_error *error) {
    for (const char *start = NULL; (start = strstr(text, "${"));) {
        bool is_escaped = start > text && start[-1] == '$';
        const char *end = is_escaped ? NULL : strchr(start, '}');
        cubby_buffer_append(out, text, (size_t)(start - text) - is_escaped);
        if (!end) {
            cubby_buffer_append_string(out, "${");
            text = start + 2;
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *inside =
            cubby_string_text((cubby_text){start + 2, (size_t)(end - start) - 2});
        CUBBY_TRY(append_variable(out, cubby_as_text(inside).data, folder, used, error));
        text = end + 1;
    }
    cubby_buffer_append_string(out, text);
    return cubby_buffer_check(out, "a value", error);
}
