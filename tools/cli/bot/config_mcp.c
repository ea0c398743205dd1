/* `mcpServers`, which has the servers, and `mcp`, which names files that have them. */
#include "tools/bot/mcp/servers.h"
#include "tools/cli/bot/config_parts.h"

/* Every scalar stays text, so 1.10 stays as it was typed. */
static cubby_value *bare_value(const cubby_value *node, cubby_value *variables) {
    const cubby_value *value = node_value(node), *names = cubby_get(node, "variables");
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_array_push_take(variables, cubby_value_ref(cubby_at(names, i)));
    }
    cubby_value *made = cubby_value_copy(value);
    for (size_t i = 0; i < cubby_count(value); i++) {
        cubby_value *member = bare_value(cubby_at(value, i), variables);
        cubby_value_is(value, CUBBY_ARRAY)
            ? cubby_array_set_take(made, i, member)
            : cubby_object_set_text_take(made, cubby_key_at(value, i), member);
    }
    return made;
}

static void read_inline(bot_config *self, const cubby_value *node, mcp_settings *settings) {
    const cubby_value *members = section_members(&self->file, node, "mcpServers");
    CUBBY_AUTO_FREE char *folder = members ? realpath(config_path(self, "."), NULL) : NULL;
    for (size_t i = 0; i < cubby_count(members); i++) {
        CUBBY_AUTO_VALUE cubby_value *variables = cubby_array();
        CUBBY_AUTO_VALUE cubby_value *given = bare_value(cubby_at(members, i), variables);
        cubby_error error;
        if (mcp_settings_add(settings, cubby_key_at(members, i).data, given, folder ?: ".",
                             variables, &error) < 0) {
            document_fault(&self->file, cubby_at(members, i), "%s", error.message);
        }
    }
}

static void read_files(bot_config *self, const cubby_value *node, mcp_settings *settings) {
    if (cubby_value_is(node_value(node), CUBBY_OBJECT)) {
        document_fault(&self->file, node, "mcp takes a file's path. Servers go under mcpServers");
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *paths = section_list(&self->file, node, "mcp");
    for (size_t i = 0; i < cubby_count(paths); i++) {
        cubby_error error;
        if (mcp_settings_read(settings, config_path(self, cubby_as_text(cubby_at(paths, i)).data),
                              &error) < 0) {
            document_fault(&self->file, node, "%s", error.message);
        }
    }
}

void config_read_mcp(bot_config *self, const cubby_value *root) {
    AUTO_MCP_SETTINGS mcp_settings settings = mcp_settings_init();
    read_inline(self, section_get(root, "mcpServers"), &settings);
    read_files(self, section_get(root, "mcp"), &settings);
    for (size_t i = 0; i < cubby_count(settings.variables); i++) {
        cubby_array_push_take(self->secret_variables,
                              cubby_value_ref(cubby_at(settings.variables, i)));
    }
    cubby_error error;
    if (cubby_count(settings.servers) > 0 &&
        mcp_servers_add(&self->host.extensions, &settings, &error) < 0) {
        document_fault(&self->file, NULL, "%s", error.message);
    }
}
