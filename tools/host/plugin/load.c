/* Finds and checks the one struct that a plugin exports. */
#include "tools/host/plugin/load.h"

#include "system/installation.h"

#include <dlfcn.h>
#include <string.h>

#define OWN_PLUGIN "cubby-agent"
#define STOP_MS 8000 /* The SDK gives up on its runs sooner, and can name them. */

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

int plugin_folder(cubby_buffer *path, cubby_error *error) {
    if (variable("CUBBY_PLUGINS") != NULL) {
        cubby_buffer_append_string(path, variable("CUBBY_PLUGINS"));
    } else if (variable("XDG_DATA_HOME") != NULL) {
        cubby_buffer_printf(path, "%s/cubby/plugins", variable("XDG_DATA_HOME"));
    } else if (variable("HOME") != NULL) {
        cubby_buffer_printf(path, "%s/.local/share/cubby/plugins", variable("HOME"));
    } else {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no folder for installed plugins: set CUBBY_PLUGINS or HOME");
    }
    return cubby_buffer_check(path, "the folder of installed plugins", error);
}

static int installed_find(const char *name, cubby_buffer *path, cubby_error *error) {
    size_t start = path->size;
    CUBBY_TRY(plugin_folder(path, error));
    int folder_size = (int)(path->size - start);
    cubby_buffer_printf(path, "/%s/" PLUGIN_INSTALLED_PATH, name);
    CUBBY_TRY(cubby_buffer_check(path, "the plugin's path", error));
    if (name[0] == '.' || strchr(name, '/') != NULL || access(path->data + start, F_OK) != 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no plugin named %s is installed in %.*s: add it with `cubby install "
                          "FILE.lbpkg`, or give the path of its .so",
                          name, folder_size, path->data + start);
    }
    return 0;
}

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
    return installation_path("lib/" OWN_PLUGIN ".so", path, error);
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

typedef struct ending {
    const cubby_plugin_abi *entry;
    cubby_plugin *plugin;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool ended;
    cubby_error cause;
} ending;

static void *ending_watch(void *user) {
    ending *self = user;
    self->cause.code =
        self->entry->wait(self->plugin, self->cause.message, sizeof self->cause.message);
    CUBBY_LOCK(&self->mutex);
    self->ended = true;
    pthread_cond_signal(&self->changed);
    return NULL;
}

static bool ending_await(ending *self, cubby_wait wait) {
    CUBBY_LOCK(&self->mutex);
    while (!self->ended && cubby_wait_cond(wait, &self->changed, &self->mutex, "", NULL) == 0) {
    }
    return self->ended;
}

int plugin_end(const cubby_plugin_abi *entry, cubby_plugin *plugin, cubby_wait until,
               cubby_error *error) {
    ending *self = malloc(sizeof *self);
    if (self) {
        *self = (ending){entry, plugin, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    }
    pthread_t watcher;
    if (!self || pthread_create(&watcher, NULL, ending_watch, self) != 0) {
        entry->stop(plugin);
        free(self);
        return cubby_fail(error, CUBBY_SYSTEM, "cannot start a thread to wait for the plugin");
    }
    ending_await(self, until);
    entry->stop(plugin);
    if (!ending_await(self, cubby_wait_for(STOP_MS))) {
        pthread_detach(watcher); /* It keeps `self`. */
        return cubby_fail(error, CUBBY_TIMED_OUT,
                          "the plugin did not stop within %d s, and is left behind: one of its "
                          "runs has not returned",
                          STOP_MS / 1000);
    }
    pthread_join(watcher, NULL);
    cubby_error cause = self->cause;
    free(self);
    return cause.code < 0 ? cubby_fail(error, cause.code, "%s", cause.message) : 0;
}
