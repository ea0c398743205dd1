/* `agent`: the plugin's settings. Each is checked as `cubby chat --set` would check it, before the
 * host opens, which may start turns. */
#include "sdk/runner/manifest.h"
#include "tools/cli/bot/config_parts.h"
#include "tools/host/plugin/load.h"
#include "tools/host/setting.h"

#include <cubby/encoding.h>
#include <cubby/zone.h>
#include <limits.h>
#include <string.h>

static int load_manifest(bot_config *self, cubby_error *error) {
    const char *name = self->host.plugin;
    if (name && (strchr(name, '/') || cubby_text_ends_with(cubby_text_of(name), ".so"))) {
        self->host.plugin = config_path(self, name);
    }
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    const cubby_plugin_abi *entry = NULL;
    cubby_value *manifest = NULL;
    CUBBY_TRY(plugin_find(self->host.plugin, &path, error));
    CUBBY_TRY(plugin_load(path.data, &entry, error));
    CUBBY_TRY(manifest_parse(cubby_text_of(entry->manifest), &manifest, error));
    self->manifest = config_keep(self, manifest);
    return 0;
}

/* What --set would be given for the node, or NULL after a mistake. */
static cubby_value *text_for(bot_config *self, const cubby_value *node, const char *key,
                             const char *type) {
    const char *scalar = cubby_as_string(node_value(node), NULL);
    bool on = false;
    CUBBY_AUTO_VALUE cubby_value *json = NULL;
    if (strcmp(type, "array[string]") == 0) {
        json = section_list(&self->file, node, key);
    } else if (strcmp(type, "string") == 0 || strcmp(type, "text") == 0 ||
               strcmp(type, "select") == 0) {
        if (!scalar) {
            document_fault(&self->file, node, "%s takes text. If it has { or [, put it in quotes",
                           key);
            return NULL;
        }
        json = cubby_string(scalar);
    } else if (!scalar) {
        json = node_to_json(node);
    } else if (strcmp(type, "boolean") == 0 &&
               !flag_parse(&(flag){key, FLAG_SWITCH}, &on, scalar)) {
        json = cubby_bool(on);
    }
    return json ? cubby_json_string(json) : cubby_string(scalar);
}

/* Our agent would take the first for its default, and fail every turn for the second. */
static int check_for_our_agent(const char *key, const cubby_value *value, cubby_error *error) {
    if (cubby_as_int(value, 0) < 0) {
        return cubby_fail(error, CUBBY_INVALID, "%s cannot be negative", key);
    }
    return strcmp(key, "time-zone") == 0 &&
                   cubby_zone_find(cubby_as_text(value), time(NULL), &(cubby_zone){0}, error) < 0
               ? cubby_fail(error, CUBBY_INVALID,
                            "time-zone takes a zone that this machine has, such as Asia/Shanghai")
               : 0;
}

static void read_setting(bot_config *self, const cubby_value *node, const char *key,
                         const cubby_value *field, cubby_value *settings) {
    cubby_value *text = text_for(self, node, key, cubby_get_string(field, "type", ""));
    CUBBY_AUTO_VALUE cubby_value *typed = CUBBY_OBJECT_OF({key, text});
    CUBBY_AUTO_VALUE cubby_value *read = NULL;
    cubby_error error;
    config_passes(self, node, "", settings_from_text(self->manifest, typed, &read, &error), &error);
    if (!self->host.plugin) {
        config_passes(self, node, "", check_for_our_agent(key, cubby_get(read, key), &error),
                      &error);
    }
    cubby_object_merge(settings, read);
}

void config_read_agent(bot_config *self, const cubby_value *node) {
    cubby_error error;
    if (!config_passes(self, section_get(self->file.root, "plugin"), "",
                       load_manifest(self, &error), &error)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *fields = settings_fields(self->manifest);
    CUBBY_AUTO_VALUE cubby_value *keys = cubby_array();
    for (size_t i = 0; i < cubby_count(fields); i++) {
        cubby_array_push_take(keys, cubby_string_text(cubby_key_at(fields, i)));
    }
    cubby_value *settings = cubby_object();
    const cubby_value *members = section_members(&self->file, node, "agent");
    for (size_t i = 0; i < cubby_count(members); i++) {
        const char *key = section_key_at(&self->file, node, i, "agent", keys);
        if (key) {
            read_setting(self, cubby_at(members, i), key, cubby_get(fields, key), settings);
        }
    }
    self->settings = config_keep(self, settings);
}
