/* libmicrohttpd, loaded on first use. With GnuTLS, which it needs, it takes two fifths of the time
 * that `cubby` needs to start, and most commands serve no HTTP. */
#ifndef BOX_SERVICE_MICROHTTPD_H
#define BOX_SERVICE_MICROHTTPD_H

#include <cubby/error.h>
#include <microhttpd.h>

/* clang-format off */
#define MICROHTTPD_FUNCTIONS(X)                                                                \
    X(start_daemon) X(stop_daemon) X(add_connection) X(set_connection_option)                  \
    X(get_connection_info) X(get_connection_values) X(get_reason_phrase_for) X(http_unescape)  \
    X(create_response_from_buffer) X(create_response_from_callback) X(add_response_header)     \
    X(queue_response) X(destroy_response)                                                      \
    X(create_post_processor) X(post_process) X(destroy_post_processor)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define MICROHTTPD_MEMBER(name) __typeof__(MHD_##name) *name;
typedef struct microhttpd_functions {
    MICROHTTPD_FUNCTIONS(MICROHTTPD_MEMBER)
} microhttpd_functions;

/* microhttpd.stop_daemon() is MHD_stop_daemon(), once microhttpd_load() has succeeded. */
extern microhttpd_functions microhttpd;

/* Loads the library, once. Any thread. */
int microhttpd_load(cubby_error *error);

#endif
