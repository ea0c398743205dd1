/* `skills`: the folder that holds them. */
#include "tools/bot/skills/skills.h"
#include "tools/cli/bot/config_parts.h"

static cubby_value *path_at(bot_config *self, const cubby_value *node, const char *key) {
    return cubby_string(
        config_path(self, cubby_as_string(node_value(section_get(node, key)), NULL)));
}

void config_read_skills(bot_config *self, const cubby_value *root) {
    const cubby_value *node = section_get(root, "skills");
    if (!node_value(node)) {
        return;
    }
    const char *path = cubby_as_string(node_value(node), "");
    if (!path[0]) {
        document_fault(&self->file, node, "skills takes the path of one folder");
        return;
    }
    if (self->host.box_url) {
        document_fault(&self->file, node,
                       "skills cannot go with boxes.url: a box service shows no folder that a "
                       "client names. Remove one of the two");
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *secrets =
        CUBBY_ARRAY_OF(cubby_string(self->file.name), path_at(self, root, "mcp"),
                       path_at(self, section_get(root, "boxes"), "network_rules"));
    shared_folder_terms terms = {self->host.state_dir, secrets};
    cubby_error error;
    config_passes(self, root, "skills",
                  skills_add(&self->host.extensions, config_path(self, path), &terms, &error),
                  &error);
}
