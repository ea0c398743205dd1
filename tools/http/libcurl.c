/* Fills the table of libcurl's functions. The library stays until the process ends. */
#include "tools/http/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

libcurl_functions libcurl;

static cubby_error load_error;

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) {
        cubby_fail(&load_error, CUBBY_UNAVAILABLE, "libcurl is too old: it lacks %s", name);
    }
    return function;
}

static void load(void) {
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        cubby_fail(&load_error, CUBBY_UNAVAILABLE, "%s; install the package libcurl4", dlerror());
        return;
    }
#define LIBCURL_FIND(name) libcurl.name = find(library, "curl_" #name);
    LIBCURL_FUNCTIONS(LIBCURL_FIND)
    if (load_error.code == 0 && libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        cubby_fail(&load_error, CUBBY_SYSTEM, "cannot set up libcurl");
    }
}

int libcurl_load(cubby_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_error.code < 0 ? cubby_fail(error, load_error.code, "%s", load_error.message) : 0;
}
