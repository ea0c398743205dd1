/* Where libcurl's functions are found. */
#include "tools/http/libcurl.h"

#include "system/library.h"

#define NAME(name) "curl_" #name,

libcurl_functions libcurl;

static int set_up(cubby_error *error) {
    return libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK
               ? 0
               : cubby_fail(error, CUBBY_SYSTEM, "cannot set up libcurl");
}

int libcurl_load(cubby_error *error) {
    static const char *const names[] = {LIBCURL_FUNCTIONS(NAME) NULL};
    static library self = {"libcurl.so.4", "libcurl4", names, &libcurl, set_up};
    return library_load(&self, error);
}
