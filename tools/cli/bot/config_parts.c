/* What the readers of the file's sections share. */
#include "tools/cli/bot/config_parts.h"

#include <string.h>

const cubby_value *config_keep(bot_config *self, cubby_value *value) {
    cubby_array_push_take(self->kept, value);
    return cubby_at(self->kept, cubby_count(self->kept) - 1);
}

const char *config_keep_trimmed(bot_config *self, const char *text) {
    cubby_value *trimmed = cubby_string_text(cubby_text_trim(cubby_text_of(text)));
    return cubby_as_string(config_keep(self, trimmed), "");
}

const char *config_path(bot_config *self, const char *path) {
    const char *file = self->file.name, *slash = file ? strrchr(file, '/') : NULL;
    if (cubby_text_starts_with(cubby_text_of(path), "~/") && getenv("HOME")) {
        cubby_value *at_home = cubby_string_printf("%s%s", getenv("HOME"), path + 1);
        return cubby_as_string(config_keep(self, at_home), "");
    }
    if (!path || path[0] == '/' || !slash) {
        return path;
    }
    cubby_value *whole = cubby_string_printf("%.*s/%s", (int)(slash - file), file, path);
    return cubby_as_string(config_keep(self, whole), "");
}

bool config_passes(bot_config *self, const cubby_value *node, const char *key, int code,
                   const cubby_error *error) {
    if (code < 0) {
        const char *end = strstr(error->message, ", not \"") ?: strchr(error->message, '\0');
        document_fault(&self->file, section_get(node, key) ?: node, "%.*s",
                       (int)(end - error->message), error->message);
    }
    return code >= 0;
}

bool config_require(bot_config *self, const cubby_value *node, const char *title, const char *key,
                    const char *value) {
    if (cubby_text_trim(cubby_text_of(value)).size == 0) {
        document_fault(&self->file, section_get(node, key) ?: node, "%s needs a %s", title, key);
        return false;
    }
    return true;
}

void config_note_secret(bot_config *self, const cubby_value *node, const char *key) {
    const cubby_value *names = cubby_get(section_get(node, key), "variables");
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_array_push_take(self->secret_variables, cubby_value_ref(cubby_at(names, i)));
    }
}
