/* Beside what is offered, a tool keeps `renamed`, {shown name: own name} of its parameters, and
 * `mirrors`, {header's name: the keys that lead to its argument}. */
#include "tools/bot/mcp/tool.h"

#include "tools/bot/mcp/schema.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
#define MAX_NAME_BYTES 64
#define MAX_SERVER_BYTES 24 /* Of a name that is cut. */
#define DIGEST_DIGITS 8
#define MAX_OWN_NAME_BYTES 512
#define MAX_DESCRIPTION_BYTES 4096
#define MAX_TOOL_BYTES (32 << 10)
#define MAX_MIRRORS 32

static bool is_plain(const char *name, const char *letters) {
    return *name && !name[strspn(name, letters)];
}

/* One _ stands for each run of other signs. */
static void append_plain(cubby_buffer *out, const char *name, size_t until_size) {
    for (bool follows_gap = true; *name && out->size < until_size; name++) {
        bool is_gap = *name == '_' || !strchr(NAME_LETTERS, *name);
        if (!is_gap || (!follows_gap && strpbrk(name, NAME_LETTERS))) {
            cubby_buffer_append(out, is_gap ? "_" : name, 1);
        }
        follows_gap = is_gap;
    }
}

static cubby_value *with_digest(cubby_buffer *start, const char *first, const char *second) {
    CUBBY_AUTO_VALUE cubby_value *both = cubby_string_printf("%s\n%s", first, second);
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_as_text(both));
    append_plain(start, second, MAX_NAME_BYTES - DIGEST_DIGITS - 1);
    cubby_buffer_printf(start, "_%.*s", DIGEST_DIGITS, digest);
    return cubby_string_take(start);
}

/* Such a name gets a digest too, or one server could take the name of another's tool. */
static bool ends_like_digest(const char *name) {
    size_t size = strlen(name);
    return size >= DIGEST_DIGITS && is_plain(name + size - DIGEST_DIGITS, "0123456789abcdef");
}

cubby_value *mcp_tool_name(const char *server, const char *tool) {
    bool starts_well = isalpha((unsigned char)*server);
    if (starts_well && is_plain(server, NAME_LETTERS) && is_plain(tool, NAME_LETTERS) &&
        !ends_like_digest(tool) && !strstr(server, "__") &&
        !cubby_text_ends_with(cubby_text_of(server), "_") &&
        strlen(server) + 2 + strlen(tool) <= MAX_NAME_BYTES) {
        return cubby_string_printf("%s__%s", server, tool);
    }
    CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(MAX_NAME_BYTES);
    cubby_buffer_append_string(&name, starts_well ? "" : "mcp");
    append_plain(&name, server, MAX_SERVER_BYTES);
    cubby_buffer_append_string(&name, "__");
    return with_digest(&name, server, tool);
}

static cubby_value *shown_key(const char *key) {
    CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(MAX_NAME_BYTES);
    return is_plain(key, NAME_LETTERS ".") && strlen(key) <= MAX_NAME_BYTES
               ? cubby_string(key)
               : with_digest(&name, "", key);
}

/* Anthropic refuses a request if a parameter has a name such as $filter. */
static void rename_parameters(cubby_value *schema, cubby_value *renamed) {
    const cubby_value *given = cubby_get(schema, "properties"),
                      *names = cubby_get(schema, "required");
    cubby_value *properties = cubby_object();
    for (size_t i = 0; i < cubby_count(given); i++) {
        cubby_text key = cubby_key_at(given, i);
        CUBBY_AUTO_VALUE cubby_value *shown = shown_key(key.data);
        cubby_object_set_text_take(properties, cubby_as_text(shown),
                                   cubby_value_ref(cubby_at(given, i)));
        if (!cubby_text_equals(key, cubby_as_text(shown).data)) {
            cubby_object_set_text_take(renamed, cubby_as_text(shown), cubby_string_text(key));
        }
    }
    if (names) {
        cubby_value *required = cubby_array();
        for (size_t i = 0; i < cubby_count(names); i++) {
            cubby_array_push_take(required, shown_key(cubby_as_text(cubby_at(names, i)).data));
        }
        cubby_object_set_take(schema, "required", required);
    }
    cubby_object_set_take(schema, "properties", properties);
}

static void find_mirrors(const cubby_value *schema, const cubby_value *path, cubby_value *mirrors) {
    const cubby_value *properties = cubby_get(schema, "properties");
    for (size_t i = 0; i < cubby_count(properties) && cubby_count(mirrors) < MAX_MIRRORS; i++) {
        CUBBY_AUTO_VALUE cubby_value *longer = path ? cubby_value_copy(path) : cubby_array();
        cubby_array_push_take(longer, cubby_string_text(cubby_key_at(properties, i)));
        const char *header = cubby_get_string(cubby_at(properties, i), "x-mcp-header", "");
        if (is_plain(header, NAME_LETTERS ".")) {
            cubby_object_set_take(mirrors, header, cubby_value_ref(longer));
        }
        find_mirrors(cubby_at(properties, i), longer, mirrors);
    }
}

/* A name with spaces or line ends could pass for more of the question that a user is asked. */
static bool is_showable(const char *name) {
    while ((unsigned char)*name > ' ') {
        name++;
    }
    return !*name;
}

cubby_value *mcp_tool_read(const char *server, const cubby_value *listed) {
    const char *name = cubby_get_string(listed, "name", "");
    if (!*name || strlen(name) > MAX_OWN_NAME_BYTES) {
        return NULL;
    }
    cubby_text words = cubby_text_trim(cubby_get_text(listed, "description"));
    words = words.size > 0 ? words : cubby_text_of(cubby_get_string(listed, "title", name));
    cubby_value *schema = mcp_schema_simplify(cubby_get(listed, "inputSchema"));
    cubby_value *renamed = cubby_object(), *mirrors = cubby_object();
    rename_parameters(schema, renamed);
    find_mirrors(cubby_get(listed, "inputSchema"), NULL, mirrors);
    bool only_reads = cubby_as_bool(cubby_get_path(listed, "annotations.readOnlyHint"), false);
    CUBBY_AUTO_VALUE cubby_value *tool = CUBBY_OBJECT_OF(
        {"name", mcp_tool_name(server, name)}, {"own_name", cubby_string(name)},
        {"group", cubby_string(server)}, {"source", cubby_string("mcp")},
        {"title", is_showable(name) ? cubby_string_printf("%s/%s", server, name) : NULL},
        {"description", cubby_string_text(cubby_text_head_bytes(words, MAX_DESCRIPTION_BYTES))},
        {"parameters", schema}, {"changes", cubby_bool(!only_reads)},
        {"uses_box", cubby_bool(true)}, {"renamed", renamed}, {"mirrors", mirrors});
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(MAX_TOOL_BYTES);
    return cubby_json_write(&json, tool, NULL) == 0 ? CUBBY_MOVE(tool) : NULL;
}

cubby_value *mcp_tool_params(const cubby_value *tool, const cubby_value *arguments) {
    cubby_value *own = cubby_object();
    for (size_t i = 0; cubby_value_is(arguments, CUBBY_OBJECT) && i < cubby_count(arguments); i++) {
        cubby_text key = cubby_key_at(arguments, i);
        const cubby_value *name = cubby_get_text_key(cubby_get(tool, "renamed"), key);
        cubby_object_set_text_take(own, name ? cubby_as_text(name) : key,
                                   cubby_value_ref(cubby_at(arguments, i)));
    }
    return CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(tool, "own_name"))},
                           {"arguments", own});
}

cubby_value *mcp_tool_mirrored(const cubby_value *tool, const cubby_value *params) {
    const cubby_value *mirrors = cubby_get(tool, "mirrors");
    cubby_value *mirrored = cubby_object();
    for (size_t i = 0; i < cubby_count(mirrors); i++) {
        const cubby_value *path = cubby_at(mirrors, i), *found = cubby_get(params, "arguments");
        for (size_t at = 0; at < cubby_count(path); at++) {
            found = cubby_get_text_key(found, cubby_as_text(cubby_at(path, at)));
        }
        bool is_text = cubby_value_is(found, CUBBY_STRING);
        if (is_text || cubby_value_is(found, CUBBY_INT) || cubby_value_is(found, CUBBY_BOOL)) {
            cubby_object_set_text_take(mirrored, cubby_key_at(mirrors, i),
                                       is_text ? cubby_value_ref(found) : cubby_json_string(found));
        }
    }
    return mirrored;
}
