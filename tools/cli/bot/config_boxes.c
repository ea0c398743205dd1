/* `boxes`: the engine's flags as keys, and what the chats' boxes are given. */
#include "tools/cli/bot/config_scopes.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/variable.h"

#include <string.h>

typedef struct box_keys {
    const char *image; /* Only checked here. config_scopes.c gives it out, with the folders. */
    const char *url, *token;
    bool auto_lint;
} box_keys;

static const flag box_keys_flags[] = {
    {"image", FLAG_STRING, offsetof(box_keys, image)},
    {"auto-lint", FLAG_SWITCH, offsetof(box_keys, auto_lint)},
    {"url", FLAG_STRING, offsetof(box_keys, url)},
    {"token", FLAG_STRING, offsetof(box_keys, token)},
    {NULL},
};

/* The bot's own process needs these, so they must stay in its environment. */
static bool is_common(const char *name) {
    static const char *const common[] = {"HOME", "PATH", "USER", "LANG", "TZ", "TMPDIR"};
    bool found = strcasestr(name, "_proxy") != NULL;
    for (size_t i = 0; i < CUBBY_COUNT(common); i++) {
        found |= strcmp(name, common[i]) == 0;
    }
    return found;
}

void config_note_secret_node(bot_config *self, const cubby_value *node) {
    const cubby_value *names = cubby_get(node, "variables");
    for (size_t i = 0; i < cubby_count(names); i++) {
        if (!is_common(cubby_as_string(cubby_at(names, i), ""))) {
            cubby_array_push_take(self->secret_variables, cubby_value_ref(cubby_at(names, i)));
        }
    }
}

void config_read_variables(bot_config *self, const cubby_value *node, cubby_value *variables) {
    const cubby_value *members =
        section_members(&self->file, section_get(node, "variables"), "variables");
    cubby_error error;
    for (size_t i = 0; i < cubby_count(members); i++) {
        const char *name = cubby_key_at(members, i).data;
        const char *text = cubby_as_string(node_value(cubby_at(members, i)), NULL);
        CUBBY_AUTO_VALUE cubby_value *pair = cubby_string_printf("%s=%s", name, text ?: "");
        if (!text || strchr(name, '=') ||
            variable_flags_set(variables, cubby_as_string(pair, ""), &error) < 0) {
            document_fault(&self->file, cubby_at(members, i),
                           "a variable takes one value, and its name is letters, digits and _");
        }
    }
}

static void read_variables(bot_config *self, const cubby_value *node, bool auto_lint) {
    cubby_value *variables = NULL;
    cubby_error error;
    int code =
        variable_flags_gather(&(variable_options){.auto_lint = auto_lint}, &variables, &error);
    if (config_passes(self, NULL, "", code, &error)) {
        config_read_variables(self, node, variables);
        self->host.variables = config_keep(self, variables);
    }
}

/* The engine's checks name each flag that is wrong, as "--box-cpu must ...; --max-boxes ...". */
static void fault_flags(bot_config *self, const cubby_value *node, int code, cubby_error *error) {
    for (char *part = code < 0 ? error->message : NULL, *next = NULL; part; part = next) {
        next = strstr(part, "; --") ?: strstr(part, "\n--");
        if (next) {
            *next = '\0';
            next = strchr(next + 1, '-');
        }
        part += strspn(part, "-");
        part += strncmp(part, "box-", 4) == 0 ? 4 : 0;
        size_t size = strcspn(part, " :");
        for (char *dash = NULL; (dash = memchr(part, '-', size));) {
            *dash = '_';
        }
        CUBBY_AUTO_VALUE cubby_value *key = cubby_string_text((cubby_text){part, size});
        document_fault(&self->file, section_get(node, cubby_as_string(key, "")) ?: node, "%s",
                       part);
    }
}

void config_read_boxes(bot_config *self, const cubby_value *node) {
    box_keys keys = {0};
    section shape = {"boxes",
                     FLAG_GROUPS({NULL, engine_box_flags, &self->engine},
                                 {NULL, engine_proxy_flags, &self->engine},
                                 {NULL, box_keys_flags, &keys}),
                     SECTION_OTHERS("network", "network_rules", "variables", "folders")};
    section_read(&self->file, node, &shape, self->kept);
    cubby_value *policy = config_read_network(self, node);
    self->host.network = policy ? config_keep(self, policy) : NULL;
    read_variables(self, node, keys.auto_lint);
    self->engine.proxy.extra_roots = config_path(self, self->engine.proxy.extra_roots);
    cubby_error error;
    fault_flags(self, node, engine_settings_check(&self->engine, &error), &error);
    fault_flags(self, node, proxy_settings_check(&self->engine.proxy, &error), &error);
    config_note_secret(self, node, "token");
    if (keys.url || keys.token) {
        config_require(self, node, "a box service", "url", keys.url);
        config_require(self, node, "a box service", "token", keys.token);
    }
    self->host.box_url = keys.url;
    self->host.box_token = keys.token;
}
