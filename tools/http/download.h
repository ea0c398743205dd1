/* Fetching a file whose URL somebody else chose. Any thread; blocks. */
#ifndef TOOLS_HTTP_DOWNLOAD_H
#define TOOLS_HTTP_DOWNLOAD_H

#include "tools/http/client.h"

/* A GET of `request`, which must have a sink, that follows a few redirects. `home` is a URL that
 * the operator gave (ws:// counts as http://), or NULL. Only its origin gets the request's headers,
 * and only its origin may have an address that is not public. Once a redirect has left that origin,
 * it has neither right. Without `silence_ms`, a minute's silence ends the download.
 *
 * It succeeds only if the whole body reached the sink. CUBBY_INVALID if an address is not allowed,
 * CUBBY_NOT_FOUND for a refusal that will not pass or a web page in place of the file, and
 * CUBBY_UNAVAILABLE for a refusal that may pass. */
int http_download(http_client *client, const http_request *request, const char *home,
                  cubby_error *error);

#endif
