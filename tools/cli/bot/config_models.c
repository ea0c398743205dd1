/* `model`, and its fallbacks. A key goes only to the server that the file gives it to. */
#include "tools/cli/bot/config_scopes.h"
#include "tools/model/address.h"
#include "tools/model/request.h"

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
    return config_keep(self, fields);
}

/* With a `first` model it is a name, or keys. One with a URL of its own takes nothing from that. */
static model_keys read_model(bot_config *self, const cubby_value *node, const model_keys *first,
                             bool is_fallback) {
    model_keys keys = first && !section_get(node, "url") ? *first : (model_keys){.vision = true};
    model_server *server = &keys.server;
    const char *title = is_fallback ? "a fallback" : "model";
    server->name = first ? cubby_as_string(node_value(node), NULL) : NULL;
    if (!server->name) {
        if (!section_members(&self->file, node, title) && node_value(node)) {
            return keys;
        }
        section shape = {title, FLAG_GROUPS({NULL, model_keys_flags, &keys}),
                         SECTION_OTHERS("fields", is_fallback ? NULL : "fallbacks")};
        section_read(&self->file, node, &shape, self->kept);
    }
    server->fields = read_fields(self, section_get(node, "fields"), server->fields);
    server->key_variable = "`key` in the bot's file";
    config_note_secret(self, node, "key");
    if (!config_require(self, node, title, "url", server->url) ||
        !config_require(self, node, title, "name", server->name)) {
        return keys;
    }
    server->url = config_keep_trimmed(self, server->url);
    server->name = config_keep_trimmed(self, server->name);
    cubby_error error;
    if (server->reasoning) {
        config_passes(self, node, "reasoning", model_level_parse(&server->reasoning, &error),
                      &error);
    }
    AUTO_ADDRESS address where = {0};
    AUTO_ADDRESS address spoken = {0};
    if (config_passes(self, node, "url", address_parse(server->url, NULL, &where, &error),
                      &error) &&
        config_passes(self, node, "api", address_parse(server->url, server->api, &spoken, &error),
                      &error) &&
        config_passes(self, node, "key", model_list_add(&self->models, server, &error), &error)) {
        self->models.items[self->models.count - 1].vision = keys.vision;
    }
    return keys;
}

static void read_with_fallbacks(bot_config *self, const cubby_value *node,
                                const model_keys *general) {
    size_t before = self->models.count;
    model_keys first = read_model(self, node, general, false);
    CUBBY_AUTO_VALUE cubby_value *others = section_items(section_get(node, "fallbacks"));
    for (size_t i = 0; self->models.count > before && i < cubby_count(others); i++) {
        read_model(self, cubby_at(others, i), &first, true);
    }
}

void config_read_models(bot_config *self, const cubby_value *node) {
    if (section_members(&self->file, node, "model")) {
        read_with_fallbacks(self, node, NULL);
    }
    self->host.models = self->models.items;
    self->host.model_count = self->models.count;
}

/* The keys of the file's own `model`, which has no mistake, read again. */
static model_keys general_keys(bot_config *self) {
    const cubby_value *node = section_get(self->file.root, "model");
    model_keys keys = {.vision = true};
    section shape = {"model", FLAG_GROUPS({NULL, model_keys_flags, &keys}),
                     SECTION_OTHERS("fields", "fallbacks")};
    section_read(&self->file, node, &shape, self->kept);
    keys.server.fields = read_fields(self, section_get(node, "fields"), NULL);
    return keys;
}

cubby_value *config_read_scope_models(bot_config *self, const cubby_value *node) {
    if (!node_value(node) || cubby_count(self->file.mistakes) > 0) {
        return NULL;
    }
    if (self->host.model_count == 0) {
        document_fault(&self->file, node, "a scope's model needs a `model` for everybody else");
        return NULL;
    }
    model_keys general = general_keys(self);
    size_t first = self->models.count;
    read_with_fallbacks(self, node, &general);
    return CUBBY_OBJECT_OF({"first", cubby_int((int64_t)first)},
                           {"count", cubby_int((int64_t)(self->models.count - first))});
}
