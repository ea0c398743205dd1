/* An HTTP server on loopback with a list of answers, and a client for it. One connection at a time.
 */
#ifndef TESTS_UNIT_SUPPORT_CANNED_SERVER_H
#define TESTS_UNIT_SUPPORT_CANNED_SERVER_H

#include "tools/http/client.h"

#define CANNED_HANG_UP ""

/* Gives the next answer each time that what it has read ends with `last`. The final one repeats. It
 * closes the connection after an answer that is empty or says "Connection: close". */
typedef struct canned {
    const char *last, *answers[4];
    void (*on_read)(size_t total); /* May be NULL. */

    int fd, port;
    pthread_t thread;
    char url[64];
    http_client client;

    /* To be read once it is closed. */
    cubby_buffer log;
    char heard[4096]; /* The start of it. */
    size_t size;
    int connections, requests;
} canned;

/* On an address that the client does not exempt from proxies. Gives a request for /secret there. */
http_request canned_open(canned *self);
void canned_close(canned *self);

#endif
