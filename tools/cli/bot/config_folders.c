/* `folders`: a path, a list of paths, or names with their paths. */
#include "system/shared_folder.h"
#include "tools/cli/bot/config_scopes.h"

#include <limits.h>
#include <string.h>

static bool is_name(const char *name) {
    bool plain = name[0] && name[0] != '.' && strlen(name) <= NAME_MAX;
    for (; *name; name++) {
        plain &= *name != '/' && (unsigned char)*name >= ' ';
    }
    return plain;
}

static bool lies_in(const char *path, const char *folder) {
    CUBBY_AUTO_FREE char *inner = realpath(path, NULL), *outer = realpath(folder, NULL);
    size_t size = outer ? strlen(outer) : 0;
    return inner && outer && strncmp(inner, outer, size) == 0 &&
           (inner[size] == '\0' || inner[size] == '/');
}

int config_check_private(const char *path, const cubby_value *terms, cubby_error *error) {
    const cubby_value *public = cubby_get(terms, "public");
    for (size_t i = 0; path && i < cubby_count(public); i++) {
        const char *seen = cubby_as_string(cubby_at(public, i), NULL);
        if (seen && lies_in(path, seen)) {
            return cubby_fail(error, CUBBY_DENIED,
                              "other boxes can read %s, and so %s too; keep the two apart", seen,
                              path);
        }
    }
    return 0;
}

/* Links stay as they are, since one may be pointed at a newer folder while the bot runs. */
static cubby_value *absolute(bot_config *self, const char *typed) {
    bool at_home = typed[0] == '~' && (typed[1] == '/' || !typed[1]) && getenv("HOME");
    const char *path = at_home ? typed + 1 : config_path(self, typed);
    CUBBY_AUTO_FREE char *here = at_home || path[0] == '/' ? NULL : getcwd(NULL, 0);
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/') {
        size--;
    }
    return cubby_string_printf("%s%s%.*s", at_home ? getenv("HOME") : here ?: "", here ? "/" : "",
                               (int)size, path);
}

static int check_source(bot_config *self, const char *source, const cubby_value *terms,
                        cubby_value *remarks, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *remark = NULL;
    CUBBY_TRY(shared_folder_check(
        source, &(shared_folder_terms){self->host.state_dir, cubby_get(terms, "secrets")}, &remark,
        error));
    CUBBY_TRY(config_check_private(source, terms, error));
    if (remark) {
        cubby_array_push_take(remarks, CUBBY_MOVE(remark));
    }
    return 0;
}

cubby_value *config_read_folders(bot_config *self, const cubby_value *node,
                                 const cubby_value *terms, cubby_value *remarks) {
    const cubby_value *given = section_get(node, "folders");
    bool has_names = cubby_value_is(node_value(given), CUBBY_OBJECT);
    CUBBY_AUTO_VALUE cubby_value *items =
        has_names ? cubby_value_ref(node_value(given)) : section_items(given);
    cubby_value *folders = cubby_object();
    if (cubby_count(items) > 0 && self->host.box_url) {
        document_fault(&self->file, given,
                       "the boxes of a box service cannot have this machine's folders");
        return folders;
    }
    for (size_t i = 0; i < cubby_count(items) && i <= MAX_SHARED_FOLDERS; i++) {
        const cubby_value *item = cubby_at(items, i);
        const char *typed = config_keep_trimmed(self, cubby_as_string(node_value(item), ""));
        CUBBY_AUTO_VALUE cubby_value *source = absolute(self, typed);
        const char *path = cubby_as_string(source, "/");
        const char *name = has_names ? cubby_key_at(items, i).data : basename(path);
        cubby_error error;
        if (!typed[0]) {
            document_fault(&self->file, item, "a folder is a path, or \"NAME: PATH\" with no dash");
        } else if (!is_name(name) || cubby_get(folders, name)) {
            document_fault(
                &self->file, item,
                "write this folder as \"NAME: PATH\", with a name of its own that has no "
                "slash and starts with no dot");
        } else if (config_passes(self, item, "", check_source(self, path, terms, remarks, &error),
                                 &error)) {
            cubby_object_set_take(folders, name, CUBBY_MOVE(source));
        }
    }
    return folders;
}
