/* The data routes that search a box's files. */
#include "box/doors/langsmith/fields.h"
#include "box/doors/langsmith/routes.h"
#include "box/files/files.h"

#include <string.h>
#include <sys/param.h>

#define SEARCH_MS 120000

static const field search_fields[] = {
    {"pattern", FIELD_STRING | FIELD_REQUIRED},
    {"path", FIELD_STRING | FIELD_REQUIRED},
    {"glob", FIELD_STRING},
    {"limit", API_COUNT},
    {0},
};

typedef int search_function(files *files, const files_search *search, cubby_wait wait,
                            cubby_value **found, cubby_error *error);

static int search_run(api_call *call, files_search search, search_function *run,
                      cubby_value *(*show)(const cubby_value *match), cubby_error *error) {
    CUBBY_TRY(fields_check(call->body, search_fields, API_OPEN, error));
    int64_t limit = cubby_get_int(call->body, "limit", 0);
    search.max_matches = limit ? MIN(limit, FILES_MAX_RESULTS) : FILES_MAX_RESULTS;
    search.path = cubby_get_string(call->body, "path", "");
    cubby_wait wait = cubby_wait_within(call->wait, SEARCH_MS);
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(call->box, wait, &files, error));
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    int result = run(files, &search, wait, &found, error);
    if (result < 0) {
        return api_file_failure(call, "ReadError", result);
    }
    const cubby_value *listed = cubby_get(found, "matches");
    cubby_value *matches = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        cubby_array_push_take(matches, show(cubby_at(listed, i)));
    }
    /* A line that was cut short hides no match. */
    cubby_text cause = cubby_get_text(found, "truncated_by");
    bool truncated = cause.size > 0 && !cubby_text_equals(cause, "line");
    return api_reply_take(
        call, 200, CUBBY_OBJECT_OF({"matches", matches}, {"truncated", cubby_bool(truncated)}),
        error);
}

static cubby_value *entry_show(const cubby_value *match) {
    return CUBBY_OBJECT_OF({"path", cubby_value_ref(cubby_get(match, "path"))},
                           {"is_dir", cubby_bool(cubby_get_bool(match, "is_folder", false))},
                           {"size_bytes", cubby_int(cubby_get_int(match, "size", 0))},
                           {"modified_at", door_time(cubby_get_int(match, "modified_ms", 0))});
}

int api_glob(api_call *call, cubby_error *error) {
    files_search search = {.glob = cubby_get_string(call->body, "pattern", ""), .anchored = true};
    return search_run(call, search, files_glob, entry_show, error);
}

int api_grep(api_call *call, cubby_error *error) {
    const char *glob = cubby_get_string(call->body, "glob", "");
    files_search search = {.pattern = cubby_get_text(call->body, "pattern"),
                           .literal = true,
                           .glob = *glob ? glob : NULL,
                           .anchored = strchr(glob, '/') || strstr(glob, "**")};
    return search_run(call, search, files_grep, cubby_value_ref, error);
}
