/* `skills`: the folder that holds them. */
#include "tools/bot/skills/skills.h"
#include "tools/cli/bot/config_scopes.h"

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
    CUBBY_AUTO_VALUE cubby_value *secrets = config_secret_files(self);
    shared_folder_terms terms = {self->host.state_dir, secrets};
    cubby_error error;
    config_passes(self, root, "skills",
                  skills_add(&self->host.extensions, config_path(self, path), &terms, &error),
                  &error);
}
