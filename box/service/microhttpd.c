/* Fills the table of libmicrohttpd's functions. The library stays until the process ends. */
#include "box/service/microhttpd.h"

#include <dlfcn.h>
#include <pthread.h>

microhttpd_functions microhttpd;

static cubby_error load_error;

static void load(void) {
    void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY | RTLD_LOCAL);
    if (library) {
#define MICROHTTPD_FIND(name) microhttpd.name = dlsym(library, "MHD_" #name);
        MICROHTTPD_FUNCTIONS(MICROHTTPD_FIND)
    } else {
        cubby_fail(&load_error, CUBBY_UNAVAILABLE, "%s; install the package libmicrohttpd12",
                   dlerror());
    }
}

int microhttpd_load(cubby_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_error.code < 0 ? cubby_fail(error, load_error.code, "%s", load_error.message) : 0;
}
