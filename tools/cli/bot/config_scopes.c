/* `scopes`, and the folders and image that `boxes` gives everybody. */
#include "tools/cli/bot/config_scopes.h"

#include "box/engine/image.h"
#include "box/toolset/toolset.h"
#include "system/shared_folder.h"
#include "tools/bot/mcp/servers.h"
#include "tools/bot/skills/skills.h"
#include "tools/host/turn/scope.h"

#include <fcntl.h>
#include <string.h>

#define MAX_SCOPES 256
#define MAX_NAME_BYTES 64

typedef struct reading {
    bot_config *config;
    cubby_value *tools, *servers, *skills; /* The names that a scope may give. */
    cubby_value *folder_terms, *remarks;
} reading;

static void reading_clear(reading *self) {
    cubby_value *owned[] = {self->tools, self->servers, self->skills, self->folder_terms,
                            self->remarks};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
}

typedef struct scope_keys {
    const char *account, *image;
} scope_keys;

static const flag scope_keys_flags[] = {
    {"account", FLAG_STRING, offsetof(scope_keys, account)},
    {"image", FLAG_STRING, offsetof(scope_keys, image)},
    {NULL},
};

/* The one of `names` that is spelled so or, failing that, is but for its letter case. */
static const char *find_name(const cubby_value *names, cubby_text typed) {
    const char *found = NULL;
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        if (cubby_text_is_word(typed, name) && (!found || cubby_text_equals(typed, name))) {
            found = name;
        }
    }
    return found;
}

static const access_account *find_account(const bot_config *self, cubby_text name) {
    for (size_t i = 0; i < self->host.account_count; i++) {
        if (cubby_text_is_word(name, self->access[i].name)) {
            return &self->access[i];
        }
    }
    return NULL;
}

/* The account that a bare id is of, or NULL. */
static const access_account *usual_account(bot_config *self, const cubby_value *node,
                                           const char *name) {
    if (!name) {
        return self->host.account_count == 1 ? self->access : NULL;
    }
    const access_account *found = find_account(self, cubby_text_trim(cubby_text_of(name)));
    if (!found && self->host.account_count > 0) {
        CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
        for (size_t i = 0; i < self->host.account_count; i++) {
            cubby_array_push_take(names, cubby_string(self->access[i].name));
        }
        CUBBY_AUTO_VALUE cubby_value *advice = section_suggest(names, name);
        document_fault(&self->file, section_get(node, "account"), "no platform has that name. %s",
                       cubby_as_string(advice, ""));
    }
    return found;
}

/* Gives ACCOUNT:ID, or NULL after a mistake. */
static cubby_value *read_id(bot_config *self, const cubby_value *item, const char *key,
                            const access_account *account) {
    const char *id = config_keep_trimmed(self, cubby_as_string(node_value(item), ""));
    size_t size = strcspn(id, ":");
    const access_account *named = id[size] ? find_account(self, (cubby_text){id, size}) : NULL;
    if (named) {
        account = named;
        id += size + 1;
    }
    bool is_person = strcmp(key, "people") == 0;
    const platform_type *type = account ? account->type : NULL;
    if (strcmp(id, "*") == 0) {
        document_fault(&self->file, item,
                       "a scope takes ids, and not \"*\". What everybody has needs no scope");
    } else if (!type) {
        document_fault(&self->file, item,
                       "the bot has several accounts. Give the scope an `account`, or write the id "
                       "as ACCOUNT:ID, such as %s:ID",
                       self->access[0].name);
    } else if (platform_id_fits(is_person ? type->person_ids : type->chat_ids, id)) {
        return cubby_string_printf("%s:%s", account->name, id);
    } else if (platform_id_fits(is_person ? type->chat_ids : type->person_ids, id)) {
        document_fault(&self->file, item, "this item of %s is a %s's id. Put it under %s", key,
                       is_person ? "chat" : "person", is_person ? "chats" : "people");
    } else {
        document_fault(&self->file, item, "this item of %s is not an id. %s", key, type->id_help);
    }
    return NULL;
}

static cubby_value *read_ids(bot_config *self, const cubby_value *node, const char *key,
                             const access_account *account) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(section_get(node, key));
    cubby_value *ids = cubby_object();
    /* Otherwise a mistake has been reported already. */
    bool can_judge = account || (self->host.account_count > 0 && !section_get(node, "account"));
    for (size_t i = 0; can_judge && i < cubby_count(items); i++) {
        CUBBY_AUTO_VALUE cubby_value *id = read_id(self, cubby_at(items, i), key, account);
        if (id) {
            cubby_object_set_text_take(ids, cubby_as_text(id), cubby_bool(true));
        }
    }
    return ids;
}

/* A name that matched nothing would leave what it was meant for open to everybody. Which tools a
 * server has is known only when it runs: see scope_choose_tools(). */
static cubby_value *read_names(bot_config *self, const cubby_value *node, const char *key,
                               const cubby_value *known, const cubby_value *servers) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(section_get(node, key));
    cubby_value *names = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        const char *typed =
            config_keep_trimmed(self, cubby_as_string(node_value(cubby_at(items, i)), ""));
        size_t size = strcspn(typed, "/");
        const char *whole = find_name(known, cubby_text_of(typed));
        const char *server =
            typed[size] && typed[size + 1] ? find_name(servers, (cubby_text){typed, size}) : NULL;
        if (whole || server) {
            cubby_array_push_take(names, whole ? cubby_string(whole)
                                               : cubby_string_printf("%s%s", server, typed + size));
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *advice = section_suggest(known, typed);
        document_fault(&self->file, cubby_at(items, i), "item %zu of %s matches nothing. %s%s",
                       i + 1, key,
                       cubby_count(known) > 0 ? cubby_as_string(advice, "") : "The bot has none.",
                       cubby_count(servers) > 0 ? " One tool of a server is SERVER/TOOL." : "");
    }
    return names;
}

/* The name as a box shows it, or NULL. */
static cubby_value *read_image(bot_config *self, const cubby_value *node) {
    const char *typed = cubby_as_string(node_value(section_get(node, "image")), NULL);
    if (!typed) {
        return NULL;
    }
    const char *name = config_keep_trimmed(self, typed);
    if (self->host.box_url) {
        return cubby_string(name);
    }
    CUBBY_AUTO_CLOSE int state = open(self->host.state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    if (state < 0 || image_find(state, name, &image, NULL) < 0) {
        document_fault(
            &self->file, section_get(node, "image"),
            "the state folder has no such image. `cubby image ls` lists them, and `cubby "
            "image add` adds one");
        return NULL;
    }
    return cubby_value_ref(cubby_get(image, "name"));
}

static cubby_value *read_variables(bot_config *self, const cubby_value *node) {
    const cubby_value *given = section_get(node, "variables");
    cubby_value *variables = cubby_object();
    config_read_variables(self, node, variables);
    for (size_t i = 0; i < cubby_count(variables); i++) {
        config_note_secret_node(self,
                                cubby_get_text_key(node_value(given), cubby_key_at(variables, i)));
    }
    if (cubby_get(variables, "TZ")) {
        document_fault(&self->file, cubby_get(node_value(given), "TZ"),
                       "the bot has one time zone. Set time-zone under `agent`");
    }
    return variables;
}

static void read_network(bot_config *self, const cubby_value *node, cubby_value *scope) {
    CUBBY_AUTO_VALUE cubby_value *policy = config_read_network(self, node);
    bool has_own = node_value(section_get(node, "network")) != NULL;
    if (cubby_count(cubby_get(policy, "rules")) > 0 &&
        proxy_policy_is_off(has_own ? policy : self->host.network)) {
        document_fault(
            &self->file, section_get(node, "network_rules"),
            "these rules can do nothing with the network off. Give the scope a `network` "
            "that lists their hosts");
    }
    static const char *const parts[] = {"rules", "deny"};
    for (size_t i = 0; policy && i < CUBBY_COUNT(parts); i++) {
        cubby_object_set_take(scope, parts[i], cubby_value_ref(cubby_get(policy, parts[i])));
        cubby_object_remove(policy, parts[i]);
    }
    if (policy && has_own) {
        cubby_object_set_take(scope, "network", CUBBY_MOVE(policy));
    }
}

static cubby_value *read_scope(const reading *with, const char *name, const cubby_value *node) {
    bot_config *self = with->config;
    scope_keys keys = {0};
    section shape = {"a scope", FLAG_GROUPS({NULL, scope_keys_flags, &keys}),
                     SECTION_OTHERS("people", "chats", "tools", "skills", "folders", "variables",
                                    "network", "network_rules", "model")};
    size_t mistakes = cubby_count(self->file.mistakes);
    section_read(&self->file, node, &shape, self->kept);
    if (mistakes == cubby_count(self->file.mistakes) && !section_get(node, "people") &&
        !section_get(node, "chats")) {
        document_fault(&self->file, node,
                       "a scope needs `people` or `chats`, to say whom it is for");
    }
    const access_account *account = usual_account(self, node, keys.account);
    cubby_value *scope = CUBBY_OBJECT_OF(
        {"name", cubby_string(name)}, {"people", read_ids(self, node, "people", account)},
        {"chats", read_ids(self, node, "chats", account)},
        {"tools", read_names(self, node, "tools", with->tools, with->servers)},
        {"skills", read_names(self, node, "skills", with->skills, NULL)},
        {"folders", config_read_folders(self, node, with->folder_terms, with->remarks)},
        {"variables", read_variables(self, node)}, {"image", read_image(self, node)},
        {"models", config_read_scope_models(self, section_get(node, "model"))});
    read_network(self, node, scope);
    cubby_error error;
    config_passes(self, node, "network_rules",
                  config_check_private(config_rules_path(self, node), with->folder_terms, &error),
                  &error);
    return scope;
}

static cubby_value *known_tools(const cubby_value *servers) {
    /* The toolset leaves out the browser where none is installed. */
    static const char *const own[] = {SCOPE_BOX_TOOLS, "schedule", "jobs", "get_chat_file",
                                      "browser"};
    cubby_value *names = cubby_value_copy(servers);
    for (size_t i = 0; i < CUBBY_COUNT(own); i++) {
        cubby_array_push_take(names, cubby_string(own[i]));
    }
    CUBBY_AUTO_VALUE cubby_value *tools = toolset_describe();
    for (size_t i = 0; i < cubby_count(tools); i++) {
        const cubby_value *tool = cubby_at(tools, i), *name = cubby_get(tool, "name");
        if (!cubby_get_bool(tool, "for_programs", false) &&
            !cubby_text_equals(cubby_as_text(name), "browser")) {
            cubby_array_push_take(names, cubby_value_ref(name));
        }
    }
    return names;
}

cubby_value *config_secret_files(bot_config *self) {
    const cubby_value *boxes = section_get(self->file.root, "boxes");
    const cubby_value *scopes = node_value(section_get(self->file.root, "scopes"));
    cubby_value *paths =
        CUBBY_ARRAY_OF(cubby_string(self->file.name), cubby_string(config_rules_path(self, boxes)));
    CUBBY_AUTO_VALUE cubby_value *servers = section_items(section_get(self->file.root, "mcp"));
    for (size_t i = 0; i < cubby_count(servers); i++) {
        const char *path = cubby_as_string(node_value(cubby_at(servers, i)), NULL);
        cubby_array_push_take(paths, cubby_string(config_path(self, path)));
    }
    for (size_t i = 0; i < cubby_count(scopes); i++) {
        cubby_array_push_take(paths, cubby_string(config_rules_path(self, cubby_at(scopes, i))));
    }
    return paths;
}

static void check_folder_count(bot_config *self, const cubby_value *node,
                               const cubby_value *everybody, const cubby_value *scope) {
    if (cubby_count(cubby_get(everybody, "folders")) + cubby_count(cubby_get(scope, "folders")) >
        MAX_SHARED_FOLDERS) {
        document_fault(&self->file, section_get(node, "folders"),
                       "a box can have %d folders at most", MAX_SHARED_FOLDERS);
    }
}

static void read_scopes(reading *with, const cubby_value *members, const cubby_value *everybody,
                        cubby_value *scopes) {
    bot_config *self = with->config;
    with->servers = mcp_servers_names(&self->host.extensions) ?: cubby_array();
    with->tools = known_tools(with->servers);
    with->skills = skills_names(&self->host.extensions);
    cubby_value *public = CUBBY_ARRAY_OF(cubby_string("/usr"));
    const cubby_value *folders = cubby_get(everybody, "folders");
    for (size_t i = 0; i < cubby_count(folders); i++) {
        cubby_array_push_take(public, cubby_value_ref(cubby_at(folders, i)));
    }
    cubby_object_set_take(with->folder_terms, "public", public);
    CUBBY_AUTO_VALUE cubby_value *skills = cubby_string(config_path(
        self, cubby_as_string(node_value(section_get(self->file.root, "skills")), NULL)));
    cubby_error exposure;
    int exposed =
        config_check_private(cubby_as_string(skills, NULL), with->folder_terms, &exposure);
    cubby_array_push_take(public, CUBBY_MOVE(skills));
    for (size_t i = 0; i < cubby_count(members); i++) {
        const cubby_value *node = cubby_at(members, i);
        cubby_text name = cubby_key_at(members, i);
        if (i == MAX_SCOPES || name.size > MAX_NAME_BYTES) {
            document_fault(&self->file, node,
                           "give %d scopes at most, with names of %d bytes at most", MAX_SCOPES,
                           MAX_NAME_BYTES);
            return;
        }
        if (!cubby_value_is(node_value(node), CUBBY_OBJECT)) {
            document_fault(
                &self->file, node,
                "each scope is a name of your choice, with keys such as `chats` under it");
            return;
        }
        cubby_array_push_take(scopes, read_scope(with, name.data, node));
        check_folder_count(self, node, everybody, cubby_at(scopes, i));
        if (cubby_count(cubby_get(cubby_at(scopes, i), "skills")) > 0) {
            config_passes(self, node, "skills", exposed, &exposure);
        }
    }
}

void config_read_scopes(bot_config *self, const cubby_value *root) {
    const cubby_value *boxes = section_get(root, "boxes");
    const cubby_value *members =
        section_members(&self->file, section_get(root, "scopes"), "scopes");
    CUBBY_CLEANUP(reading_clear)
    reading with = {self, .remarks = cubby_array(),
                    .folder_terms = CUBBY_OBJECT_OF({"secrets", config_secret_files(self)})};
    cubby_value *everybody = CUBBY_OBJECT_OF(
        {"folders", config_read_folders(self, boxes, with.folder_terms, with.remarks)},
        {"image", read_image(self, boxes)});
    check_folder_count(self, boxes, everybody, NULL);
    cubby_value *scopes = cubby_array();
    if (members) {
        read_scopes(&with, members, everybody, scopes);
    }
    bool is_used = members || cubby_count(cubby_get(everybody, "folders")) > 0 ||
                   cubby_get(everybody, "image");
    const cubby_value *given =
        config_keep(self, CUBBY_OBJECT_OF({"everybody", everybody}, {"scopes", scopes},
                                          {"remarks", CUBBY_MOVE(with.remarks)}));
    scopes_add_sweep(&self->host.extensions);
    cubby_error error;
    if (is_used) {
        config_passes(self, NULL, "",
                      scopes_add(&self->host.extensions, given, self->models.items, &error),
                      &error);
    }
}
