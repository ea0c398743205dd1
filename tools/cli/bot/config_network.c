/* `network` and `network_rules`. The rules are a file's, or stand in the bot's own. */
#include "box/proxy/proxy.h"
#include "tools/cli/bot/config_scopes.h"
#include "tools/cli/flags/network.h"

#include <strings.h>

typedef struct rule_keys {
    const char *name;
    cubby_value *hosts, *paths, *conditions;
} rule_keys;

static const flag rule_keys_flags[] = {
    {"name", FLAG_STRING, offsetof(rule_keys, name)},
    {"match-hosts", FLAG_LIST, offsetof(rule_keys, hosts)},
    {"match-paths", FLAG_LIST, offsetof(rule_keys, paths)},
    {"match-headers", FLAG_LIST, offsetof(rule_keys, conditions)},
    {NULL},
};

/* As {NAME: text}. A key that is kept in a file often ends with a line break. */
static cubby_value *read_pairs(bot_config *self, const cubby_value *rule, const char *key) {
    const cubby_value *members = section_members(&self->file, section_get(rule, key), key);
    cubby_value *pairs = cubby_object();
    for (size_t i = 0; i < cubby_count(members); i++) {
        const cubby_value *member = cubby_at(members, i);
        if (!cubby_as_string(node_value(member), NULL)) {
            document_fault(&self->file, member, "each of %s takes one value", key);
        }
        config_note_secret_node(self, member);
        cubby_object_set_text_take(
            pairs, cubby_key_at(members, i),
            cubby_string_text(cubby_text_trim(cubby_as_text(node_value(member)))));
    }
    return pairs;
}

static cubby_value *read_rule(bot_config *self, const cubby_value *node) {
    rule_keys keys = {0};
    section shape = {"a rule", FLAG_GROUPS({NULL, rule_keys_flags, &keys}),
                     SECTION_OTHERS("headers", "env_vars")};
    size_t mistakes = cubby_count(self->file.mistakes);
    section_read(&self->file, node, &shape, self->kept);
    CUBBY_AUTO_VALUE cubby_value *pairs = read_pairs(self, node, "headers");
    if (mistakes == cubby_count(self->file.mistakes) && (!keys.hosts || cubby_count(pairs) == 0)) {
        document_fault(&self->file, node, "a rule needs match_hosts and headers");
    }
    cubby_value *headers = cubby_array();
    for (size_t i = 0; i < cubby_count(pairs); i++) {
        cubby_array_push_take(headers,
                              CUBBY_OBJECT_OF({"name", cubby_string_text(cubby_key_at(pairs, i))},
                                              {"value", cubby_value_ref(cubby_at(pairs, i))}));
    }
    return CUBBY_OBJECT_OF({"name", cubby_string(keys.name)},
                           {"match_hosts", cubby_value_ref(keys.hosts)},
                           {"match_paths", cubby_value_ref(keys.paths)},
                           {"match_headers", cubby_value_ref(keys.conditions)},
                           {"headers", headers}, {"env_vars", read_pairs(self, node, "env_vars")});
}

static void read_rules(bot_config *self, const cubby_value *node, cubby_value *policy) {
    const cubby_value *given = section_get(node, "network_rules");
    CUBBY_AUTO_VALUE cubby_value *items = cubby_value_is(node_value(given), CUBBY_OBJECT) ||
                                                  cubby_value_is(node_value(given), CUBBY_ARRAY)
                                              ? section_items(given)
                                              : NULL;
    if (cubby_count(items) == 0) {
        return;
    }
    size_t mistakes = cubby_count(self->file.mistakes);
    cubby_value *rules = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_array_push_take(rules, read_rule(self, cubby_at(items, i)));
    }
    cubby_object_set_take(policy, "rules", rules);
    cubby_error error;
    if (mistakes == cubby_count(self->file.mistakes)) {
        config_passes(self, node, "network_rules", proxy_policy_check(policy, &error), &error);
    }
}

const char *config_rules_path(bot_config *self, const cubby_value *node) {
    return config_path(self, cubby_as_string(node_value(section_get(node, "network_rules")), NULL));
}

cubby_value *config_read_network(bot_config *self, const cubby_value *node) {
    CUBBY_AUTO_VALUE cubby_value *hosts =
        section_list(&self->file, section_get(node, "network"), "network");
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
    CUBBY_AUTO_VALUE cubby_value *plain = NULL;
    cubby_value *policy = NULL;
    cubby_error error;
    if (config_passes(self, node, "network", proxy_policy_parse(network, &plain, &error), &error) &&
        config_passes(self, node, "network_rules",
                      network_flags_policy(network, config_rules_path(self, node), &policy, &error),
                      &error)) {
        read_rules(self, node, policy);
    }
    return policy;
}
