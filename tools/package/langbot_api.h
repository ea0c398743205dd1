/* A client of a running LangBot's HTTP API. One thread at a time; the calls block. */
#ifndef TOOLS_PACKAGE_LANGBOT_API_H
#define TOOLS_PACKAGE_LANGBOT_API_H

#include "tools/http/libcurl.h"

#include <cubby/value.h>
#include <cubby/wait.h>

#define LANGBOT_KEY_VARIABLE "LANGBOT_API_KEY"

typedef struct langbot_api {
    CURL *curl;
    struct curl_slist *headers;
    curl_mime *form; /* The caller's to set; freed with the rest. */
    cubby_text url;
    cubby_wait wait; /* For all requests together. */
} langbot_api;

/* Checks the value of --langbot, and that the environment has a key. */
int langbot_api_check(const char *url, cubby_error *error);

/* Start from {0}, and clear it even after a failure. `url` must outlive it. */
int langbot_api_init(langbot_api *api, const char *url, cubby_wait wait, cubby_error *error);
void langbot_api_clear(langbot_api *api);

/* Asks /api/v1/ROUTE, by GET unless `curl` is set up otherwise, and gives the reply's `data`. */
int langbot_api_request(langbot_api *api, const char *route, cubby_value **data,
                        cubby_error *error);

int langbot_api_put(langbot_api *api, const char *route, const cubby_value *body,
                    cubby_error *error);

#endif
