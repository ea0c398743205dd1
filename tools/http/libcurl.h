/* libcurl, loaded on first use. With the thirty libraries that it needs it takes half of the time
 * that `cubby` needs to start, and most commands make no HTTP request. */
#ifndef TOOLS_HTTP_LIBCURL_H
#define TOOLS_HTTP_LIBCURL_H

#include <cubby/error.h>
#include <curl/curl.h>

/* clang-format off */
#define LIBCURL_FUNCTIONS(X)                                                                      \
    X(global_init) X(slist_append) X(slist_free_all)                                              \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_strerror)                  \
    X(multi_init) X(multi_cleanup) X(multi_add_handle) X(multi_remove_handle) X(multi_perform)    \
    X(multi_poll) X(multi_info_read) X(multi_strerror)                                            \
    X(mime_init) X(mime_free) X(mime_addpart) X(mime_name) X(mime_filename) X(mime_data)     \
    X(mime_data_cb) X(mime_type) X(easy_send) X(easy_recv)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;
typedef struct libcurl_functions {
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
} libcurl_functions;

/* libcurl.easy_init() is curl_easy_init(), once libcurl_load() has succeeded. */
extern libcurl_functions libcurl;

/* Loads and sets up the library, once. Any thread. */
int libcurl_load(cubby_error *error);

#endif
