/* A file of servers, as editors save it and as people paste it from a server's page. */
#include "sdk/core/file.h"
#include "tools/bot/mcp/settings.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#define MAX_FILE_BYTES ((size_t)4 << 20)

/* Where the string or comment that starts here ends; or the same place. */
static char *end_of_span(char *at) {
    if (*at == '"') {
        for (at++; *at && *at != '"'; at++) {
            at += at[0] == '\\' && at[1];
        }
        return at + (*at == '"');
    }
    char *end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : NULL;
    return end ? end + 2 : strncmp(at, "//", 2) == 0 ? at + strcspn(at, "\n") : at;
}

/* Spaces take the place of comments and trailing commas, so that an error's place stays true. */
static void blank_extras(char *json) {
    char *comma = NULL;
    for (char *at = json, *end = NULL; *at; at = end) {
        end = end_of_span(at);
        if (end > at && *at == '/') {
            for (; at < end; at++) {
                *at = *at == '\n' ? '\n' : ' ';
            }
            continue;
        }
        if (comma && (*at == '}' || *at == ']')) {
            *comma = ' ';
        }
        comma = *at == ',' ? at : strchr(" \t\r\n", *at) ? comma : NULL;
        end += end == at;
    }
}

static const cubby_value *find_servers(const cubby_value *root) {
    static const char *const places[] = {"mcpServers", "mcp_servers", "servers", "mcp.servers"};
    for (size_t i = 0; i < CUBBY_COUNT(places); i++) {
        if (cubby_get_path(root, places[i])) {
            return cubby_get_path(root, places[i]);
        }
    }
    const cubby_value *first = cubby_at(root, 0);
    return cubby_get(first, "command") || cubby_get(first, "url") ? root : NULL;
}

int mcp_settings_parse(mcp_settings *self, cubby_text text, const char *folder,
                       cubby_error *error) {
    text = cubby_text_skip_bom(text);
    if (cubby_text_has_nul(text) || !cubby_text_is_utf8(text)) {
        return cubby_fail(error, CUBBY_INVALID, "it is not plain text in UTF-8. Save it as UTF-8");
    }
    bool lacks_braces = cubby_text_starts_with(cubby_text_trim(text), "\"");
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(MAX_FILE_BYTES + 4);
    cubby_buffer_append_string(&json, lacks_braces ? "{" : "");
    cubby_buffer_append_text(&json, text);
    cubby_buffer_append_string(&json, lacks_braces ? "\n}" : "\n");
    CUBBY_TRY(cubby_buffer_check(&json, "the file", error));
    blank_extras(json.data);
    CUBBY_AUTO_VALUE cubby_value *root = NULL;
    CUBBY_TRY(cubby_json_parse(cubby_buffer_text(&json), &root, error));
    const cubby_value *servers = find_servers(root);
    if (!cubby_value_is(servers, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it needs {\"mcpServers\": {\"NAME\": {\"command\": ...}}}");
    }
    for (size_t i = 0; i < cubby_count(servers); i++) {
        CUBBY_TRY(mcp_settings_add(self, cubby_key_at(servers, i).data, cubby_at(servers, i),
                                   folder, NULL, error));
    }
    return 0;
}

int mcp_settings_read(mcp_settings *self, const char *path, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_FILE_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, path, &text, error));
    CUBBY_AUTO_FREE char *real = realpath(path, NULL);
    if (cubby_text_starts_with(cubby_text_of(real), "/usr/")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s is under /usr, which every box can read; keep it elsewhere", path);
    }
    /* A pipe has no folder. An editor's file is in a folder of its own, below the project's. */
    CUBBY_AUTO_FREE char *copy = real ? strdup(path) : NULL;
    CUBBY_AUTO_FREE char *folder = realpath(copy ? dirname(copy) : ".", NULL);
    if (cubby_text_ends_with(cubby_text_of(folder), "/.vscode") ||
        cubby_text_ends_with(cubby_text_of(folder), "/.cursor")) {
        dirname(folder);
    }
    return mcp_settings_parse(self, cubby_buffer_text(&text), folder ?: ".", error) < 0
               ? cubby_error_prefix(error, "%s", path)
               : 0;
}
