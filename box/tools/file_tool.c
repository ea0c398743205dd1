/* The frame around a file tool's job. */
#include "box/tools/file_tool.h"

#define MAX_JOB_MS 60000

int file_tool_run(file_tool_job *job, box *box, const cubby_value *arguments, cubby_wait wait,
                  cubby_value **result, cubby_error *error) {
    wait = cubby_wait_within(wait, MAX_JOB_MS);
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(box, wait, &files, error));
    CUBBY_AUTO_VALUE cubby_value *findings = CUBBY_OBJECT_OF({"ok", cubby_bool(true)});
    cubby_error trouble;
    int code = job(files, arguments, wait, findings, &trouble);
    if (code < 0 && !files_refused(code)) {
        return cubby_fail(error, code, "%s", trouble.message);
    }
    *result = code < 0 ? CUBBY_OBJECT_OF({"ok", cubby_bool(false)},
                                         {"error", cubby_string(trouble.message)})
                       : CUBBY_MOVE(findings);
    return 0;
}

void file_tool_set_truncation(cubby_value *result, const char *reason) {
    cubby_object_set_take(result, "truncated", cubby_bool(reason != NULL));
    cubby_object_set_take(result, "truncated_by", cubby_string(reason));
}
