/* Requests to LangBot's HTTP API, and what its refusals mean. */
#include "tools/package/langbot_api.h"

#include <cubby/encoding.h>
#include <string.h>

void langbot_api_clear(langbot_api *api) {
    http_client_clear(&api->client);
    cubby_value_clear(&api->headers);
}

int langbot_api_check(const char *url, cubby_error *error) {
    cubby_text address = cubby_text_of(url);
    if (!cubby_text_starts_with(address, "http://") &&
        !cubby_text_starts_with(address, "https://")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "--langbot takes an address such as http://127.0.0.1:5300");
    }
    if (cubby_text_of(getenv(LANGBOT_KEY_VARIABLE)).size == 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "--langbot needs one of LangBot's API keys in " LANGBOT_KEY_VARIABLE);
    }
    return 0;
}

int langbot_api_init(langbot_api *api, const char *url, cubby_wait wait, cubby_error *error) {
    *api = (langbot_api){.url = cubby_text_of(url), .wait = wait};
    const char *api_key = cubby_text_of(getenv(LANGBOT_KEY_VARIABLE)).data;
    if (api_key[strcspn(api_key, "\r\n")] != '\0') {
        return cubby_fail(error, CUBBY_INVALID, LANGBOT_KEY_VARIABLE " holds a line break");
    }
    while (cubby_text_ends_with(api->url, "/")) {
        api->url.size--;
    }
    api->headers = CUBBY_ARRAY_OF(cubby_string_printf("X-API-Key: %s", api_key));
    return 0;
}

/* `request` has the method and the body. */
static int ask(langbot_api *api, const char *route, http_request request, cubby_value **data,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *url =
        cubby_string_printf("%.*s/api/v1/%s", (int)api->url.size, api->url.data, route);
    request.peer = "LangBot";
    request.url = cubby_as_text(url).data;
    request.max_bytes = CUBBY_MAX_MESSAGE_BYTES;
    request.wait = api->wait;
    request.headers = api->headers;
    request.direct = cubby_text_starts_with(api->url, "http://"); /* A proxy would read the key. */
    AUTO_HTTP_REPLY http_reply answer = {0};
    int code = http_send(&api->client, &request, &answer, error);
    CUBBY_TRY(answer.broken ? cubby_fail(error, code, "no answer from LangBot: %s", answer.broken)
                            : code);
    long status = answer.status;
    if (status == 401 || status == 403) {
        return cubby_fail(error, CUBBY_DENIED,
                          "LangBot refused the key in " LANGBOT_KEY_VARIABLE " (HTTP %ld)", status);
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    if (cubby_json_parse(cubby_buffer_text(&answer.body), &reply, NULL) < 0 ||
        cubby_get(reply, "code") == NULL) {
        return cubby_fail(error, CUBBY_REMOTE,
                          "the answer (HTTP %ld) is not from LangBot's API: give the address of "
                          "its web page, with no path",
                          status);
    }
    if (status != 200 || cubby_get_int(reply, "code", -1) != 0) {
        return cubby_fail(error, CUBBY_REMOTE, "LangBot answered HTTP %ld: %s", status,
                          cubby_get_string(reply, "msg", "no reason given"));
    }
    *data = cubby_value_ref(cubby_get(reply, "data"));
    return 0;
}

int langbot_api_get(langbot_api *api, const char *route, cubby_value **data, cubby_error *error) {
    return ask(api, route, (http_request){0}, data, error);
}

int langbot_api_put(langbot_api *api, const char *route, const cubby_value *body,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    return ask(api, route, (http_request){.method = "PUT", .json = body}, &data, error);
}

int langbot_api_upload(langbot_api *api, const char *route, const http_file *file,
                       cubby_value **data, cubby_error *error) {
    return ask(api, route, (http_request){.file = file}, data, error);
}
