/* A client of a running LangBot's HTTP API. One thread at a time; the calls block. */
#ifndef TOOLS_PACKAGE_LANGBOT_API_H
#define TOOLS_PACKAGE_LANGBOT_API_H

#include "tools/http/client.h"

#define LANGBOT_KEY_VARIABLE "LANGBOT_API_KEY"

typedef struct langbot_api {
    http_client client;
    cubby_value *headers;
    cubby_text url;
    cubby_wait wait; /* For all requests together. */
} langbot_api;

/* Checks the value of --langbot, and that the environment has a key. */
int langbot_api_check(const char *url, cubby_error *error);

/* Start from {0}, and clear it even after a failure. `url` must outlive it. */
int langbot_api_init(langbot_api *api, const char *url, cubby_wait wait, cubby_error *error);
void langbot_api_clear(langbot_api *api);

/* Each asks /api/v1/ROUTE. `data` gets that member of the reply. */
int langbot_api_get(langbot_api *api, const char *route, cubby_value **data, cubby_error *error);
int langbot_api_put(langbot_api *api, const char *route, const cubby_value *body,
                    cubby_error *error);
int langbot_api_upload(langbot_api *api, const char *route, const http_file *file,
                       cubby_value **data, cubby_error *error);

#endif
