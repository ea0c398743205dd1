/* Requests to LangBot's HTTP API, and what its refusals mean. */
#include "tools/package/langbot_api.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_REPLY_BYTES CUBBY_MAX_MESSAGE_BYTES

void langbot_api_clear(langbot_api *api) {
    if (api->curl == NULL && api->headers == NULL) {
        return;
    }
    libcurl.easy_cleanup(api->curl);
    libcurl.mime_free(api->form);
    libcurl.slist_free_all(api->headers);
}

static size_t collect(char *data, size_t size, size_t count, void *body) {
    return cubby_buffer_append(body, data, size * count) == 0 ? size * count : 0;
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
    CUBBY_TRY(libcurl_load(error));
    *api = (langbot_api){.url = cubby_text_of(url), .wait = wait};
    const char *api_key = cubby_text_of(getenv(LANGBOT_KEY_VARIABLE)).data;
    if (api_key[strcspn(api_key, "\r\n")] != '\0') {
        return cubby_fail(error, CUBBY_INVALID, LANGBOT_KEY_VARIABLE " holds a line break");
    }
    while (cubby_text_ends_with(api->url, "/")) {
        api->url.size--;
    }
    CUBBY_AUTO_VALUE cubby_value *header = cubby_string_printf("X-API-Key: %s", api_key);
    api->curl = libcurl_handle_new();
    api->headers = libcurl.slist_append(NULL, cubby_as_text(header).data);
    if (api->curl == NULL || api->headers == NULL) {
        return cubby_fail_memory(error);
    }
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPHEADER, api->headers);
    libcurl.easy_setopt(api->curl, CURLOPT_WRITEFUNCTION, collect);
    if (cubby_text_starts_with(api->url, "http://")) { /* A proxy would read the key. */
        libcurl.easy_setopt(api->curl, CURLOPT_NOPROXY, "*");
    }
    return 0;
}

int langbot_api_request(langbot_api *api, const char *route, cubby_value **data,
                        cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(api->wait, "LangBot", error));
    CUBBY_AUTO_VALUE cubby_value *url =
        cubby_string_printf("%.*s/api/v1/%s", (int)api->url.size, api->url.data, route);
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(MAX_REPLY_BYTES);
    libcurl.easy_setopt(api->curl, CURLOPT_URL, cubby_as_text(url).data);
    libcurl.easy_setopt(api->curl, CURLOPT_WRITEDATA, &body);
    libcurl.easy_setopt(api->curl, CURLOPT_TIMEOUT_MS, (long)cubby_wait_left_ms(api->wait) + 1);
    CURLcode result = libcurl.easy_perform(api->curl);
    CUBBY_TRY(cubby_buffer_check(&body, "LangBot's reply", error));
    if (result != CURLE_OK) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "no answer from LangBot: %s",
                          libcurl.easy_strerror(result));
    }
    long status = 0;
    libcurl.easy_getinfo(api->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 401 || status == 403) {
        return cubby_fail(error, CUBBY_DENIED,
                          "LangBot refused the key in " LANGBOT_KEY_VARIABLE " (HTTP %ld)", status);
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    if (cubby_json_parse(cubby_buffer_text(&body), &reply, NULL) < 0 ||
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

int langbot_api_put(langbot_api *api, const char *route, const cubby_value *body,
                    cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&text, body, error));
    struct curl_slist json = {(char[]){"Content-Type: application/json"}, api->headers};
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPHEADER, &json);
    libcurl.easy_setopt(api->curl, CURLOPT_COPYPOSTFIELDS, text.data);
    libcurl.easy_setopt(api->curl, CURLOPT_CUSTOMREQUEST, "PUT");
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    int result = langbot_api_request(api, route, &data, error);
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPHEADER, api->headers);
    libcurl.easy_setopt(api->curl, CURLOPT_CUSTOMREQUEST, NULL);
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPGET, 1L);
    return result;
}
