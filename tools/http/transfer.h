/* One HTTP request to a model server. Any thread, several at once; calls block. */
#ifndef TOOLS_HTTP_TRANSFER_H
#define TOOLS_HTTP_TRANSFER_H

#include "tools/http/libcurl.h"
#include "tools/model/address.h"
#include "tools/model/response.h"

typedef struct connection {
    address address;
    struct curl_slist *headers;
    CURLM *_Atomic idle; /* Holds the last call's socket for the next. */
} connection;

/* Sets the headers, once `address` is parsed. `key` may be empty. */
int connection_set_key(connection *self, const char *key, cubby_error *error);
void connection_clear(connection *self);

typedef struct transfer {
    /* Set these, and leave the rest zero. */
    const cubby_value *url;
    const cubby_value *body; /* NULL makes it a GET. */
    int64_t silence_ms;      /* How long the server may send nothing. */
    cubby_wait wait;
    response *stream; /* Gets the body of a success as it comes; may be NULL. */

    long status;
    curl_off_t retry_after_s;
    cubby_buffer text; /* The body, unless `stream` got it. */
} transfer;

#define AUTO_TRANSFER CUBBY_CLEANUP(transfer_clear)
void transfer_clear(transfer *self);

/* Succeeds if the server answered, whatever the status. */
int transfer_run(connection *server, transfer *self, cubby_error *error);

#endif
