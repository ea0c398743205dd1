/* Fills the table of libarchive's functions. The library stays until the process ends. */
#include "box/tree/libarchive.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

libarchive_functions libarchive;

static __typeof__(archive_errno) *error_number;
static cubby_error load_error;

static void load(void) {
    void *library = dlopen("libarchive.so.13", RTLD_LAZY | RTLD_LOCAL);
    if (library) {
#define LIBARCHIVE_FIND(name) libarchive.name = dlsym(library, "archive_" #name);
        LIBARCHIVE_FUNCTIONS(LIBARCHIVE_FIND)
        error_number = dlsym(library, "archive_errno");
    } else {
        cubby_fail(&load_error, CUBBY_UNAVAILABLE, "%s; install the package libarchive13",
                   dlerror());
    }
}

int libarchive_load(cubby_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_error.code < 0 ? cubby_fail(error, load_error.code, "%s", load_error.message) : 0;
}

int libarchive_fail(struct archive *archive, const char *what, cubby_error *error) {
    const char *cause = libarchive.error_string(archive);
    int number = error_number(archive);
    bool is_system = number > 0 && number != EILSEQ && number != EINVAL;
    return cubby_fail(error, is_system ? CUBBY_SYSTEM : CUBBY_INVALID, "%s: %s%s%s", what,
                      cause ? cause : "it ends early", is_system ? ": " : "",
                      is_system ? strerror(number) : "");
}

void libarchive_clear(struct archive **archive) {
    if (*archive) {
        libarchive.free(*archive);
        *archive = NULL;
    }
}

void libarchive_entry_clear(struct archive_entry **entry) {
    if (*entry) {
        libarchive.entry_free(*entry);
        *entry = NULL;
    }
}
