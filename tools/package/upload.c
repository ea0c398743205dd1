/* Uploads a package, follows LangBot's task for it, and sees that the plugin started. */
#include "tools/package/upload.h"

#include "tools/package/langbot_api.h"

#include <stdio.h>

#define POLL_INTERVAL_MS 200

/* How plugin/langbot/runner.py begins the description of a plugin that it could not load. */
#define LOADER_COMPLAINT "The plugin cannot start"

static int send_package(langbot_api *api, cubby_text zip, const char *name, int64_t *task,
                        cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file_name = cubby_string_printf("%s.lbpkg", name);
    http_file file = {"file", cubby_as_text(file_name).data, zip};
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    CUBBY_TRY(langbot_api_upload(api, "plugins/install/local", &file, &data, error));
    *task = cubby_get_int(data, "task_id", -1);
    return 0;
}

static int follow_task(langbot_api *api, int64_t task, cubby_error *error) {
    char route[64];
    snprintf(route, sizeof route, "system/tasks/%lld", (long long)task);
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *data = NULL;
        CUBBY_TRY(langbot_api_get(api, route, &data, error));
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

static int check_started(langbot_api *api, const cubby_value *manifest, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *route =
        cubby_string_printf("plugins/%s/%s", cubby_get_string(manifest, "author", ""),
                            cubby_get_string(manifest, "name", ""));
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    CUBBY_TRY(langbot_api_get(api, cubby_as_text(route).data, &data, error));
    cubby_text shown =
        cubby_as_text(cubby_get_path(data, "plugin.manifest.manifest.metadata.description.en_US"));
    if (cubby_text_starts_with(shown, LOADER_COMPLAINT)) {
        return cubby_fail(error, CUBBY_REMOTE, "LangBot installed the package. %s", shown.data);
    }
    return 0;
}

int upload_package(const char *url, cubby_text zip, const package *opened, cubby_wait wait,
                   cubby_error *error) {
    CUBBY_CLEANUP(langbot_api_clear) langbot_api api = {0};
    CUBBY_TRY(langbot_api_init(&api, url, wait, error));
    /* LangBot hangs up on an upload that it refuses, and its reason can be lost with the rest. */
    CUBBY_AUTO_VALUE cubby_value *installed = NULL;
    CUBBY_TRY(langbot_api_get(&api, "plugins", &installed, error));
    int64_t task = -1;
    CUBBY_TRY(
        send_package(&api, zip, cubby_get_string(opened->manifest, "name", ""), &task, error));
    CUBBY_TRY(follow_task(&api, task, error));
    return check_started(&api, opened->manifest, error);
}
