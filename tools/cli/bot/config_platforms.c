/* `platforms`: each item is an account, with its login and its people. */
#include "tools/bot/platforms/types.h"
#include "tools/cli/bot/config_parts.h"

#include <string.h>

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
    const platform_type *found = platform_type_named(name);
    if (found) {
        return found;
    }
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    for (const platform_type *const *type = platform_types; *type; type++) {
        cubby_array_push_take(names, cubby_string((*type)->name));
    }
    CUBBY_AUTO_VALUE cubby_value *advice = section_suggest(names, name);
    document_fault(&self->file, section_get(node, "type"), "there is no such type of platform. %s",
                   cubby_as_string(advice, ""));
    return NULL;
}

static void check_name(bot_config *self, const cubby_value *node, const char *name) {
    cubby_error error;
    config_passes(self, node, "name", host_check_account_name(name, &error), &error);
    for (size_t i = 0; i < self->host.account_count; i++) {
        if (strcmp(self->accounts[i].name, name) == 0) {
            document_fault(&self->file, section_get(node, "name") ?: node,
                           "an earlier platform has the same name. Give each its own `name`");
        }
    }
}

/* A name in place of an id would let nobody in, and as an admin's it would also keep the bot from
 * printing a code. */
static void check_ids(bot_config *self, const cubby_value *node, const access_account *access) {
    const platform_type *type = access->type;
    for (size_t i = 0; i < cubby_count(access->admins); i++) {
        const char *id = cubby_as_string(cubby_at(access->admins, i), "");
        if (strcmp(id, "*") == 0) {
            document_fault(&self->file, section_get(node, "admins"),
                           "admins takes people's ids. \"*\" is for allow");
        } else if (!platform_id_fits(type->person_ids, id)) {
            document_fault(&self->file, section_get(node, "admins"),
                           "item %zu of admins is not a person's id. %s", i + 1, type->id_help);
        }
    }
    for (size_t i = 0; i < cubby_count(access->allow); i++) {
        const char *id = cubby_as_string(cubby_at(access->allow, i), "");
        if (strcmp(id, "*") != 0 && !platform_id_fits(type->person_ids, id) &&
            !platform_id_fits(type->chat_ids, id)) {
            document_fault(&self->file, section_get(node, "allow"),
                           "item %zu of allow is not an id. %s", i + 1, type->id_help);
        }
    }
}

static void read_platform(bot_config *self, const cubby_value *node) {
    if (!section_members(&self->file, node, "a platform") && node_value(node)) {
        return;
    }
    platform_keys keys = {0};
    section shape = {"a platform", FLAG_GROUPS({NULL, platform_keys_flags, &keys})};
    section_read(&self->file, node, &shape, self->kept);
    config_note_secret(self, node, "token");
    const platform_type *type = NULL;
    if (!config_require(self, node, shape.title, "type", keys.type) ||
        !(type = find_type(self, node, keys.type)) ||
        !config_require(self, node, type->name, "url", keys.login.url ?: type->default_url) ||
        !(type->token_is_optional ||
          config_require(self, node, type->name, "token", keys.login.token))) {
        return;
    }
    size_t at = self->host.account_count;
    cubby_text typed = cubby_text_trim(cubby_text_of(keys.login.url ?: type->default_url));
    while (cubby_text_ends_with(typed, "/")) {
        typed.size--;
    }
    const char *url = cubby_as_string(config_keep(self, cubby_string_text(typed)), "");
    keys.access.name = keys.access.name ?: type->name;
    check_name(self, node, keys.access.name);
    keys.access.type = type;
    check_ids(self, node, &keys.access);
    self->types[at] = type;
    self->access[at] = keys.access;
    self->logins[at] = (platform_login){url, config_keep_trimmed(self, keys.login.token)};
    self->accounts[at] = (host_account){keys.access.name, &type->platform};
    cubby_error error;
    int code = type->open(&self->logins[at], &self->accounts[at].user, &error);
    const char *blamed = code < 0 && strcasestr(error.message, "url") ? "url" : "token";
    self->host.account_count += config_passes(self, node, blamed, code, &error);
}

void config_read_platforms(bot_config *self, const cubby_value *node) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(node);
    if (cubby_count(items) > BOT_MAX_ACCOUNTS) {
        document_fault(&self->file, node, "give %d platforms at most", BOT_MAX_ACCOUNTS);
        return;
    }
    for (size_t i = 0; i < cubby_count(items); i++) {
        read_platform(self, cubby_at(items, i));
    }
    self->host.accounts = self->accounts;
}
