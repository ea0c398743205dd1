/* Uploads a package, follows LangBot's task for it, and sees that the plugin started. */
#include "tools/package/upload.h"

#include "tools/cli/libcurl.h"

#include <cubby/encoding.h>
#include <stdio.h>
#include <string.h>

#define MAX_REPLY_BYTES ((size_t)4 << 20)
#define POLL_INTERVAL_MS 200

/* How plugin/langbot/runner.py begins the description of a plugin that it could not load. */
#define LOADER_COMPLAINT "The plugin cannot start"

typedef struct session {
    CURL *curl;
    struct curl_slist *headers;
    curl_mime *form;
    cubby_text url;
    cubby_wait wait;
} session;

static void session_clear(session *api) {
    libcurl.easy_cleanup(api->curl);
    libcurl.mime_free(api->form);
    libcurl.slist_free_all(api->headers);
}

static size_t collect(char *data, size_t size, size_t count, void *body) {
    return cubby_buffer_append(body, data, size * count) == 0 ? size * count : 0;
}

static int session_init(session *api, const char *api_key, cubby_error *error) {
    if (api_key[strcspn(api_key, "\r\n")] != '\0') {
        return cubby_fail(error, CUBBY_INVALID, UPLOAD_KEY_VARIABLE " holds a line break");
    }
    while (cubby_text_ends_with(api->url, "/")) {
        api->url.size--;
    }
    CUBBY_AUTO_VALUE cubby_value *header = cubby_string_printf("X-API-Key: %s", api_key);
    api->curl = libcurl.easy_init();
    api->headers = libcurl.slist_append(NULL, cubby_as_text(header).data);
    if (api->curl == NULL || api->headers == NULL) {
        return cubby_fail_memory(error);
    }
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPHEADER, api->headers);
    libcurl.easy_setopt(api->curl, CURLOPT_WRITEFUNCTION, collect);
    return 0;
}

/* Makes the request that is set up, and gives the `data` of LangBot's reply. */
static int request(session *api, const char *route, cubby_value **data, cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(api->wait, "LangBot's installer", error));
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
                          "LangBot refused the key in " UPLOAD_KEY_VARIABLE " (HTTP %ld)", status);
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

static int send_package(session *api, cubby_text zip, const char *name, int64_t *task,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file_name = cubby_string_printf("%s.lbpkg", name);
    api->form = libcurl.mime_init(api->curl);
    curl_mimepart *part = libcurl.mime_addpart(api->form);
    if (libcurl.mime_name(part, "file") != CURLE_OK ||
        libcurl.mime_filename(part, cubby_as_text(file_name).data) != CURLE_OK ||
        libcurl.mime_data(part, zip.data, zip.size) != CURLE_OK) {
        return cubby_fail_memory(error);
    }
    libcurl.easy_setopt(api->curl, CURLOPT_MIMEPOST, api->form);
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    CUBBY_TRY(request(api, "plugins/install/local", &data, error));
    libcurl.easy_setopt(api->curl, CURLOPT_HTTPGET, 1L);
    *task = cubby_get_int(data, "task_id", -1);
    return 0;
}

static int follow_task(session *api, int64_t task, cubby_error *error) {
    char route[64];
    snprintf(route, sizeof route, "system/tasks/%lld", (long long)task);
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *data = NULL;
        CUBBY_TRY(request(api, route, &data, error));
        cubby_text status = cubby_get_text(data, "status");
        if (cubby_text_equals(status, "succeeded")) {
            return 0;
        }
        if (!cubby_text_equals(status, "running")) {
            return cubby_fail(error, CUBBY_REMOTE,
                              "LangBot could not install the package, and gives the cause only in "
                              "its own log. It must be 4.11.2 or later");
        }
        CUBBY_TRY(cubby_wait_sleep(api->wait, POLL_INTERVAL_MS, "LangBot's installer", error));
    }
}

static int check_started(session *api, const cubby_value *manifest, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *route =
        cubby_string_printf("plugins/%s/%s", cubby_get_string(manifest, "author", ""),
                            cubby_get_string(manifest, "name", ""));
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    CUBBY_TRY(request(api, cubby_as_text(route).data, &data, error));
    cubby_text shown =
        cubby_as_text(cubby_get_path(data, "plugin.manifest.manifest.metadata.description.en_US"));
    if (cubby_text_starts_with(shown, LOADER_COMPLAINT)) {
        return cubby_fail(error, CUBBY_REMOTE, "LangBot installed the package. %s", shown.data);
    }
    return 0;
}

int upload_package(const char *url, const char *api_key, cubby_text zip, const package *opened,
                   cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(libcurl_load(error));
    CUBBY_CLEANUP(session_clear) session api = {.url = cubby_text_of(url), .wait = wait};
    CUBBY_TRY(session_init(&api, api_key, error));
    int64_t task = -1;
    CUBBY_TRY(
        send_package(&api, zip, cubby_get_string(opened->manifest, "name", ""), &task, error));
    CUBBY_TRY(follow_task(&api, task, error));
    return check_started(&api, opened->manifest, error);
}
