/* Where libmicrohttpd's functions are found. */
#include "box/service/microhttpd.h"

#include "system/library.h"

#define NAME(name) "MHD_" #name,

microhttpd_functions microhttpd;

int microhttpd_load(cubby_error *error) {
    static const char *const names[] = {MICROHTTPD_FUNCTIONS(NAME) NULL};
    static library self = {"libmicrohttpd.so.12", "libmicrohttpd12", names, &microhttpd};
    return library_load(&self, error);
}
