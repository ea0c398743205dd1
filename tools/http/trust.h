/* The certificate authorities: the system's, and those of SSL_CERT_FILE. They are read once and
 * shared, since libcurl would spend 28 ms and 0.8 MiB on them for each connection. Any thread. */
#ifndef TOOLS_HTTP_TRUST_H
#define TOOLS_HTTP_TRUST_H

#include "tools/http/libcurl.h"

/* Has a handle check servers against them. */
int trust_set(CURL *easy, cubby_error *error);

#endif
