/* Finds and checks the one struct that a plugin exports. */
#include "tools/host/plugin_load.h"

#include "tools/cli/command.h"
#include "tools/package/installed.h"

#include <dlfcn.h>
#include <string.h>

#define OWN_PLUGIN "cubby-agent"

int plugin_find(const char *name, cubby_buffer *path, cubby_error *error) {
    if (name && cubby_text_ends_with(cubby_text_of(name), ".lbpkg")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s is a package: `cubby install` it, then give the plugin's name", name);
    }
    if (name && (strchr(name, '/') || cubby_text_ends_with(cubby_text_of(name), ".so"))) {
        cubby_buffer_append_string(path, name);
        return cubby_buffer_check(path, "the plugin's path", error);
    }
    if (name) {
        int status = installed_find(name, path, error);
        if (status != CUBBY_NOT_FOUND || strcmp(name, OWN_PLUGIN) != 0) {
            return status;
        }
        cubby_buffer_clear(path);
    }
    return command_own_path("lib/" OWN_PLUGIN ".so", path, error);
}

static int entry_check(const char *path, const cubby_plugin_abi *entry, cubby_error *error) {
    if (!entry) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s is not a Cubby plugin: it does not export cubby_plugin_entry", path);
    }
    if (entry->abi_version != CUBBY_PLUGIN_ABI_VERSION) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has plugin ABI version %u, and this cubby loads version %u; "
                          "rebuild it with this cubby's SDK",
                          path, entry->abi_version, CUBBY_PLUGIN_ABI_VERSION);
    }
    if (entry->size < sizeof *entry || !entry->manifest || !entry->start || !entry->wait ||
        !entry->stop) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has an incomplete cubby_plugin_entry; define it with CUBBY_PLUGIN",
                          path);
    }
    return 0;
}

int plugin_load(const char *path, const cubby_plugin_abi **entry, cubby_error *error) {
    /* dlopen would search the system's folders for a bare name. */
    CUBBY_AUTO_FREE char *absolute = realpath(path, NULL);
    if (!absolute) {
        return cubby_fail_errno(error, "cannot load the plugin %s", path);
    }
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        return cubby_fail(error, CUBBY_INVALID, "cannot load the plugin %s: %s", path, dlerror());
    }
    const cubby_plugin_abi *found = dlsym(library, "cubby_plugin_entry");
    dlclose(library);
    CUBBY_TRY(entry_check(path, found, error));
    *entry = found;
    return 0;
}
