/* Fills a table of functions with dlopen. */
#include "system/library.h"

#include <cubby/cleanup.h>
#include <dlfcn.h>
#include <string.h>

static int load(const library *self, cubby_error *error) {
    void *handle = dlopen(self->file, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "%s; install the package %s", dlerror(),
                          self->package);
    }
    for (size_t i = 0; self->names[i]; i++) {
        void *function = dlsym(handle, self->names[i]);
        if (!function) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s lacks %s; upgrade the package %s",
                              self->file, self->names[i], self->package);
        }
        memcpy((void **)self->functions + i, &function, sizeof function);
    }
    return self->set_up ? self->set_up(error) : 0;
}

int library_load(library *self, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    if (!self->tried) {
        self->tried = true;
        self->failure.code = load(self, &self->failure);
    }
    int code = self->failure.code;
    return code < 0 ? cubby_fail(error, code, "%s", self->failure.message) : 0;
}
