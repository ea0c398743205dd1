/* A request's headers and body, as libcurl takes them. Private to the client. */
#ifndef TOOLS_HTTP_CONTENT_H
#define TOOLS_HTTP_CONTENT_H

#include "tools/http/client.h"
#include "tools/http/libcurl.h"

/* It starts as zeros, must not move once it is set, and is cleared after its handle. */
typedef struct http_content {
    const http_request *request;
    struct curl_slist *headers;
    curl_mime *form;
    cubby_buffer json;
    int64_t size, offset; /* Of the file. */
    bool unreadable;      /* The file failed, or ended early. */
} http_content;

int http_content_set(http_content *self, CURL *easy, const http_request *request,
                     cubby_error *error);
void http_content_clear(http_content *self);

#endif
