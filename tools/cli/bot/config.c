/* One function for each section of the bot's file. */
#include "tools/cli/bot/config.h"

#include "sdk/core/file.h"
#include "tools/bot/platforms/types.h"
#include "tools/cli/bot/section.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/flags/network.h"
#include "tools/cli/flags/variable.h"
#include "tools/cli/owner_process.h"
#include "tools/host/setting.h"
#include "tools/model/address.h"
#include "tools/model/request.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

const flag bot_path_flags[] = {
    {"config", FLAG_STRING, offsetof(bot_paths, config), "FILE", "The bot's file"},
    {"state", FLAG_STRING, offsetof(bot_paths, state), "DIR", "Where chats and boxes are kept"},
    {NULL},
};

bot_paths bot_paths_default(void) {
    static char path[PATH_MAX];
    user_folder_path(path, "XDG_CONFIG_HOME", ".config", "cubby/bot.yaml");
    return (bot_paths){path, engine_flags_default().state_dir};
}

static const cubby_value *keep(bot_config *self, cubby_value *value) {
    cubby_array_push_take(self->kept, value);
    return value;
}

static const char *keep_trimmed(bot_config *self, const char *text) {
    return cubby_as_string(keep(self, cubby_string_text(cubby_text_trim(cubby_text_of(text)))), "");
}

/* Reports a failed check at the key's line, or at its section's if the key is absent. */
static bool passes(bot_config *self, const cubby_value *node, const char *key, int code,
                   const cubby_error *error) {
    if (code < 0) {
        document_fault(&self->file, section_get(node, key) ?: node, "%s", error->message);
    }
    return code >= 0;
}

static bool require(bot_config *self, const cubby_value *node, const char *title, const char *key,
                    const char *value) {
    if (cubby_text_trim(cubby_text_of(value)).size == 0) {
        document_fault(&self->file, section_get(node, key) ?: node, "%s needs a %s", title, key);
        return false;
    }
    return true;
}

static void note_secret(bot_config *self, const cubby_value *node, const char *key) {
    const cubby_value *names = cubby_get(section_get(node, key), "variables");
    for (size_t i = 0; i < cubby_count(names); i++) {
        cubby_array_push_take(self->secret_variables, cubby_value_ref(cubby_at(names, i)));
    }
}

typedef struct model_keys {
    model_server server;
    bool vision;
} model_keys;

static const flag model_keys_flags[] = {
    {"url", FLAG_STRING, offsetof(model_keys, server.url)},
    {"name", FLAG_STRING, offsetof(model_keys, server.name)},
    {"key", FLAG_STRING, offsetof(model_keys, server.key)},
    {"api", FLAG_STRING, offsetof(model_keys, server.api)},
    {"reasoning", FLAG_STRING, offsetof(model_keys, server.reasoning)},
    {"vision", FLAG_SWITCH, offsetof(model_keys, vision)},
    {NULL},
};

static const cubby_value *read_fields(bot_config *self, const cubby_value *node,
                                      const cubby_value *inherited) {
    const cubby_value *members = section_members(&self->file, node, "fields");
    cubby_value *fields = cubby_object();
    cubby_object_merge(fields, inherited);
    for (size_t i = 0; i < cubby_count(members); i++) {
        cubby_text key = cubby_key_at(members, i);
        if (request_field_is_fixed(key)) {
            document_fault(&self->file, cubby_at(members, i), "Cubby sets the field \"%s\" itself",
                           key.data);
        }
        cubby_object_set_text_take(fields, key, node_to_json(cubby_at(members, i)));
    }
    return keep(self, fields);
}

/* A fallback is a name, or keys. One with a URL of its own takes nothing from the first model. */
static model_keys read_model(bot_config *self, const cubby_value *node, const model_keys *first) {
    model_keys keys = first && !section_get(node, "url") ? *first : (model_keys){.vision = true};
    model_server *server = &keys.server;
    const char *title = first ? "a fallback" : "model";
    server->name = first ? cubby_as_string(node_value(node), NULL) : NULL;
    if (!server->name) {
        section shape = {title, FLAG_GROUPS({NULL, model_keys_flags, &keys}),
                         SECTION_OTHERS("fields", first ? NULL : "fallbacks")};
        section_read(&self->file, node, &shape, self->kept);
    }
    server->fields = read_fields(self, section_get(node, "fields"), server->fields);
    note_secret(self, node, "key");
    if (!require(self, node, title, "url", server->url) ||
        !require(self, node, title, "name", server->name)) {
        return keys;
    }
    cubby_error error;
    if (server->reasoning) {
        passes(self, node, "reasoning", model_level_parse(&server->reasoning, &error), &error);
    }
    AUTO_ADDRESS address where = {0};
    if (passes(self, node, "url", address_parse(server->url, NULL, &where, &error), &error) &&
        passes(self, node, server->api ? "api" : "key",
               model_list_add(&self->models, server, &error), &error)) {
        self->models.items[self->models.count - 1].vision = keys.vision;
    }
    return keys;
}

static void read_models(bot_config *self, const cubby_value *node) {
    if (!node_value(node) && !self->host.plugin) {
        document_fault(&self->file, NULL, "the agent needs a model, with a url and a name");
    } else if (section_members(&self->file, node, "model")) {
        model_keys first = read_model(self, node, NULL);
        CUBBY_AUTO_VALUE cubby_value *others = section_items(section_get(node, "fallbacks"));
        for (size_t i = 0; self->models.count > 0 && i < cubby_count(others); i++) {
            read_model(self, cubby_at(others, i), &first);
        }
    }
    self->host.models = self->models.items;
    self->host.model_count = self->models.count;
}

typedef struct platform_keys {
    const char *type;
    platform_login login;
    access_account access;
} platform_keys;

static const flag platform_keys_flags[] = {
    {"type", FLAG_STRING, offsetof(platform_keys, type)},
    {"name", FLAG_STRING, offsetof(platform_keys, access.name)},
    {"url", FLAG_STRING, offsetof(platform_keys, login.url)},
    {"token", FLAG_STRING, offsetof(platform_keys, login.token)},
    {"admins", FLAG_LIST, offsetof(platform_keys, access.admins)},
    {"allow", FLAG_LIST, offsetof(platform_keys, access.allow)},
    {NULL},
};

static const platform_type *find_type(bot_config *self, const cubby_value *node, const char *name) {
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    for (const platform_type *const *type = platform_types; *type; type++) {
        if (strcasecmp((*type)->name, name) == 0) {
            return *type;
        }
        cubby_array_push_take(names, cubby_string((*type)->name));
    }
    CUBBY_AUTO_VALUE cubby_value *advice = section_suggest(names, name);
    document_fault(&self->file, section_get(node, "type"), "there is no such type of platform. %s",
                   cubby_as_string(advice, ""));
    return NULL;
}

static void read_platform(bot_config *self, const cubby_value *node) {
    platform_keys keys = {0};
    section shape = {"a platform", FLAG_GROUPS({NULL, platform_keys_flags, &keys})};
    section_read(&self->file, node, &shape, self->kept);
    note_secret(self, node, "token");
    const platform_type *type = NULL;
    if (!require(self, node, shape.title, "type", keys.type) ||
        !(type = find_type(self, node, keys.type)) ||
        !require(self, node, type->name, "url", keys.login.url ?: type->default_url) ||
        !(type->token_is_optional || require(self, node, type->name, "token", keys.login.token))) {
        return;
    }
    size_t at = self->host.account_count;
    char *url = (char *)keep_trimmed(self, keys.login.url ?: type->default_url);
    for (size_t size = strlen(url); size > 0 && url[size - 1] == '/'; size--) {
        url[size - 1] = '\0';
    }
    keys.access.name = keys.access.name ?: type->name;
    self->types[at] = type;
    self->access[at] = keys.access;
    self->logins[at] = (platform_login){url, keep_trimmed(self, keys.login.token)};
    self->accounts[at] = (host_account){keys.access.name, &type->platform};
    cubby_error error;
    int code = type->open(&self->logins[at], &self->accounts[at].user, &error);
    self->host.account_count += passes(self, node, "type", code, &error);
}

static void read_platforms(bot_config *self, const cubby_value *node) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(node);
    if (cubby_count(items) == 0 || cubby_count(items) > BOT_MAX_ACCOUNTS) {
        document_fault(&self->file, node, "the bot needs 1 to %d platforms", BOT_MAX_ACCOUNTS);
        return;
    }
    for (size_t i = 0; i < cubby_count(items); i++) {
        read_platform(self, cubby_at(items, i));
    }
    self->host.accounts = self->accounts;
}

typedef struct box_keys {
    const char *network, *network_rules, *url, *token;
    bool auto_lint;
} box_keys;

static const flag box_keys_flags[] = {
    {"network", FLAG_STRING, offsetof(box_keys, network)},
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
    if (!passes(self, NULL, "", code, &error)) {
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
    self->host.variables = keep(self, variables);
}

static void read_boxes(bot_config *self, const cubby_value *node) {
    box_keys keys = {.network = "off"};
    section shape = {"boxes",
                     FLAG_GROUPS({NULL, engine_box_flags, &self->engine},
                                 {NULL, engine_proxy_flags, &self->engine},
                                 {NULL, box_keys_flags, &keys}),
                     SECTION_OTHERS("variables")};
    section_read(&self->file, node, &shape, self->kept);
    note_secret(self, node, "token");
    cubby_error error;
    cubby_value *policy = NULL;
    if (passes(self, node, "network",
               network_flags_policy(keys.network, keys.network_rules, &policy, &error), &error)) {
        self->host.network = keep(self, policy);
    }
    passes(self, node, "", engine_settings_check(&self->engine, &error), &error);
    passes(self, node, "", proxy_settings_check(&self->engine.proxy, &error), &error);
    read_variables(self, section_get(node, "variables"), keys.auto_lint);
    self->host.box_url = keys.url;
    self->host.box_token = keys.token;
}

static const flag bot_keys_flags[] = {
    {"confirm", FLAG_SWITCH, offsetof(bot_config, host.confirm)},
    {"plugin", FLAG_STRING, offsetof(bot_config, host.plugin)},
    {"listen", FLAG_STRING, offsetof(bot_config, listen)},
    {"gather-seconds", FLAG_DURATION, offsetof(bot_config, host.gather_ms)},
    {"max-spool", FLAG_SIZE, offsetof(bot_config, host.max_spool_bytes)},
    {NULL},
};

void bot_config_parse(const bot_paths *paths, cubby_text text, bot_config *config) {
    config->file = document_parse(paths->config, text);
    config->kept = cubby_array();
    config->secret_variables = cubby_array();
    config->engine = engine_settings_default();
    config->engine.state_dir = paths->state;
    config->host = (host_options){.state_dir = paths->state,
                                  .engine = &config->engine,
                                  .start_owner = owner_process_start,
                                  .gather_ms = HOST_USUAL_GATHER_MS};
    const cubby_value *root = config->file.root;
    if (cubby_count(config->file.mistakes) > 0) {
        return;
    }
    section shape = {"the file", FLAG_GROUPS({NULL, bot_keys_flags, config}),
                     SECTION_OTHERS("model", "platforms", "agent", "boxes")};
    section_read(&config->file, root, &shape, config->kept);
    read_models(config, section_get(root, "model"));
    read_platforms(config, section_get(root, "platforms"));
    read_boxes(config, section_get(root, "boxes"));
}

cubby_value *bot_config_agent(bot_config *config, const cubby_value *manifest) {
    const cubby_value *members =
        section_members(&config->file, section_get(config->file.root, "agent"), "agent");
    cubby_value *settings = cubby_object();
    for (size_t i = 0; i < cubby_count(members); i++) {
        const cubby_value *node = cubby_at(members, i);
        CUBBY_AUTO_VALUE cubby_value *json = node_to_json(node);
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        cubby_json_write(&text, json, NULL);
        CUBBY_AUTO_VALUE cubby_value *typed =
            CUBBY_OBJECT_OF({cubby_key_at(members, i).data, cubby_string_take(&text)});
        CUBBY_AUTO_VALUE cubby_value *read = NULL;
        cubby_error error;
        passes(config, node, "", settings_from_text(manifest, typed, &read, &error), &error);
        cubby_object_merge(settings, read);
    }
    return settings;
}

int bot_config_report(const bot_config *config) {
    for (size_t i = 0; i < cubby_count(config->file.mistakes); i++) {
        command_misuse("%s", cubby_as_text(cubby_at(config->file.mistakes, i)).data);
    }
    return cubby_count(config->file.mistakes) > 0 ? EXIT_USAGE : -1;
}

int bot_config_load(const bot_paths *paths, bot_config *config) {
    if (!paths->config[0] || !paths->state[0]) {
        return command_misuse("--config and --state each take a path, not an empty word");
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    cubby_error error;
    if (file_read(AT_FDCWD, paths->config, &text, &error) < 0) {
        return command_misuse("%s%s", error.message,
                              error.code == CUBBY_NOT_FOUND ? ". `cubby bot init` writes it" : "");
    }
    bot_config_parse(paths, cubby_buffer_text(&text), config);
    for (size_t i = 0; i < cubby_count(config->secret_variables); i++) {
        variable_forget(cubby_as_string(cubby_at(config->secret_variables, i), NULL));
    }
    return bot_config_report(config);
}

void bot_config_clear(bot_config *config) {
    for (size_t i = 0; i < config->host.account_count; i++) {
        config->types[i]->close(config->accounts[i].user);
    }
    model_list_clear(&config->models);
    cubby_value_clear(&config->secret_variables);
    cubby_value_clear(&config->kept);
    document_clear(&config->file);
}
