/* Redirects are followed here, one request each, so that each is judged by itself. */
#include "tools/http/download.h"

#include "tools/http/url.h"

#include <string.h>

enum {
    MAX_REDIRECTS = 5,
    MAX_REFUSAL_BYTES = 64 * 1024,
    SILENCE_MS = 60000,
};

static bool is_at(const char *url, const char *home) {
    size_t skipped = strncasecmp(home, "ws", 2) == 0 ? 2 : 0;
    CUBBY_AUTO_VALUE cubby_value *as_http =
        cubby_string_printf("%s%s", skipped ? "http" : "", home + skipped);
    http_url one, other;
    return http_url_parse(url, &one) && http_url_parse(cubby_as_text(as_http).data, &other) &&
           one.secure == other.secure && one.port == other.port &&
           strcmp(one.host, other.host) == 0;
}

/* A sink that wants no more has not got the whole body, so it gets the rest. */
static int pass_on(void *user, cubby_text piece, cubby_error *error) {
    const http_request *request = user;
    CUBBY_TRY(request->sink(request->user, piece, error));
    return 0;
}

static int judge(const char *peer, long status, cubby_error *error) {
    bool may_pass = status == 408 || status == 425 || status == 429 || status >= 500;
    return status == 200 ? 0
                         : cubby_fail(error, may_pass ? CUBBY_UNAVAILABLE : CUBBY_NOT_FOUND,
                                      "%s did not give the file: HTTP status %ld", peer, status);
}

int http_download(http_client *client, const http_request *request, const char *home,
                  cubby_error *error) {
    http_request original = *request;
    http_request hop = {request->peer,
                        request->url,
                        MAX_REFUSAL_BYTES,
                        request->wait,
                        .direct = request->direct,
                        .silence_ms = request->silence_ms ?: SILENCE_MS,
                        .sink = pass_on,
                        .user = &original,
                        .wants_file = true};
    CUBBY_AUTO_FREE char *location = NULL;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        hop.public_only = hop.public_only || !home || !is_at(hop.url, home);
        hop.headers = hop.public_only ? NULL : request->headers;
        AUTO_HTTP_REPLY http_reply reply = {0};
        CUBBY_TRY(http_send(client, &hop, &reply, error));
        if (!reply.location) {
            return judge(request->peer, reply.status, error);
        }
        free(location);
        hop.url = location = reply.location;
        reply.location = NULL;
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "%s did not give the file: more than %d redirects",
                      request->peer, MAX_REDIRECTS);
}
