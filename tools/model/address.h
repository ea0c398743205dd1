/* A model server's URL, and the dialect that is spoken there. Any thread. */
#ifndef TOOLS_MODEL_ADDRESS_H
#define TOOLS_MODEL_ADDRESS_H

#include "tools/model/dialect.h"

#define MODEL_SERVER "the model server"

typedef struct address {
    const dialect *dialect;
    const dialect *provider; /* The dialect whose `host` this is, or NULL. */
    cubby_value *url;        /* With the dialect's endpoint. It may hold secrets. */
    cubby_value *root;       /* The path before /v1, or NULL if it has none. */
    cubby_value *site;       /* SCHEME://HOST:PORT, which tells one server from another. */
} address;

#define AUTO_ADDRESS CUBBY_CLEANUP(address_clear)
void address_clear(address *self);

/* `api` is a dialect's name, or NULL for the one that suits the URL. CUBBY_INVALID if either is
 * wrong. Clear `parsed`, which starts as zeros, either way. */
int address_parse(const char *base, const char *api, address *parsed, cubby_error *error);

/* The URL of `path` under the root, such as "/api/ps". */
cubby_value *address_beside(const address *self, const char *path);

#endif
