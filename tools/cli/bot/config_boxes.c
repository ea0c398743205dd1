/* `boxes`: the engine's flags as keys, and what the chats' boxes are given. */
#include "tools/cli/bot/config_parts.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/network.h"
#include "tools/cli/flags/variable.h"

#include <string.h>

typedef struct box_keys {
    cubby_value *network;
    const char *network_rules, *url, *token;
    bool auto_lint;
} box_keys;

static const flag box_keys_flags[] = {
    {"network", FLAG_LIST, offsetof(box_keys, network)},
    {"network-rules", FLAG_STRING, offsetof(box_keys, network_rules)},
    {"auto-lint", FLAG_SWITCH, offsetof(box_keys, auto_lint)},
    {"url", FLAG_STRING, offsetof(box_keys, url)},
    {"token", FLAG_STRING, offsetof(box_keys, token)},
    {NULL},
};

static void read_variables(bot_config *self, const cubby_value *node, bool auto_lint) {
    const cubby_value *members = section_members(&self->file, node, "variables");
    cubby_value *variables = NULL;
    cubby_error error;
    int code =
        variable_flags_gather(&(variable_options){.auto_lint = auto_lint}, &variables, &error);
    if (!config_passes(self, NULL, "", code, &error)) {
        return;
    }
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
    self->host.variables = config_keep(self, variables);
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

static void read_network(bot_config *self, const cubby_value *node, const box_keys *keys) {
    const cubby_value *hosts = keys->network;
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    for (size_t i = 0; i < cubby_count(hosts); i++) {
        cubby_buffer_printf(&words, "%s%s", i ? "," : "", cubby_as_text(cubby_at(hosts, i)).data);
    }
    /* In YAML, `on` and `off` are also `true` and `false`, and a tool may save them as those. */
    const char *network = words.data ?: "off";
    bool on = strcasecmp(network, "public") == 0;
    if (on || !flag_parse(&(flag){"network", FLAG_SWITCH}, &on, network)) {
        network = on ? "public" : "off";
    }
    const char *rules = config_path(self, keys->network_rules);
    CUBBY_AUTO_VALUE cubby_value *plain = NULL;
    cubby_value *policy = NULL;
    cubby_error error;
    if (config_passes(self, node, "network", proxy_policy_parse(network, &plain, &error), &error) &&
        config_passes(self, node, "network_rules",
                      network_flags_policy(network, rules, &policy, &error), &error)) {
        self->host.network = config_keep(self, policy);
    }
}

void config_read_boxes(bot_config *self, const cubby_value *node) {
    box_keys keys = {0};
    section shape = {"boxes",
                     FLAG_GROUPS({NULL, engine_box_flags, &self->engine},
                                 {NULL, engine_proxy_flags, &self->engine},
                                 {NULL, box_keys_flags, &keys}),
                     SECTION_OTHERS("variables")};
    section_read(&self->file, node, &shape, self->kept);
    read_network(self, node, &keys);
    read_variables(self, section_get(node, "variables"), keys.auto_lint);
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
