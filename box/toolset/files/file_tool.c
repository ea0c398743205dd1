/* The frame around a file tool's job. */
#include "box/toolset/files/file_tool.h"

#include "box/engine/engine.h"
#include "box/toolset/workbench/shell.h"

#include <sys/param.h>

#define MAX_JOB_MS 60000

int file_tool_lines(const file_call *call, int64_t *start_line, int64_t *end_line,
                    cubby_error *error) {
    *start_line = cubby_get_int(call->arguments, "start_line", 0);
    *end_line = cubby_get_int(call->arguments, "end_line", -1);

    /* Models often fill an optional number with 0 instead of leaving it out. */
    if (*start_line == 0 && *end_line > 0) {
        return cubby_fail(error, CUBBY_INVALID, "end_line needs a start_line, counting from 1");
    }
    if (*end_line >= 0 && *end_line < *start_line - 1) {
        return cubby_fail(error, CUBBY_INVALID, "end_line is before start_line");
    }
    return 0;
}

static cubby_value *notice_with_news(box *box, const cubby_value *own) {
    CUBBY_AUTO_VALUE cubby_value *news = box_news_take(box);
    cubby_text first = cubby_as_text(news), second = cubby_as_text(own);
    return first.size + second.size == 0
               ? NULL
               : cubby_string_printf("%s%s%s", first.data,
                                     first.size > 0 && second.size > 0 ? " " : "", second.data);
}

int file_tool_run(file_tool_job *job, box *box, const cubby_value *arguments, cubby_wait wait,
                  cubby_value **result, cubby_error *error) {
    wait = cubby_wait_within(wait, MAX_JOB_MS);
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(box, wait, &files, error));
    CUBBY_AUTO_VALUE cubby_value *findings = CUBBY_OBJECT_OF({"ok", cubby_bool(true)});
    CUBBY_AUTO_VALUE cubby_value *directory = shell_directory(box);
    CUBBY_AUTO_VALUE cubby_value *path =
        box_path_absolute(cubby_as_text(directory).data, cubby_get_string(arguments, "path", ""));
    file_call call = {box, files, arguments, cubby_as_text(path).data, wait, findings};
    cubby_error trouble;
    int code = job(&call, &trouble);
    if (code < 0 && !files_refused(code)) {
        return cubby_fail(error, code, "%s", trouble.message);
    }
    *result = CUBBY_OBJECT_OF(
        {"ok", cubby_bool(code >= 0)}, {"error", code < 0 ? cubby_string(trouble.message) : NULL},
        {"notice", notice_with_news(box, code < 0 ? NULL : cubby_get(findings, "notice"))});
    cubby_object_remove(findings, "notice");
    cubby_object_merge(*result, code < 0 ? NULL : findings);
    return 0;
}

int64_t file_tool_skip(const file_call *call) {
    return MIN(cubby_get_int(call->arguments, "offset", 1) - 1, INT32_MAX);
}

void file_tool_set_next(const file_call *call, bool more, size_t count) {
    if (more) {
        cubby_object_set_take(call->result, "next_offset",
                              cubby_int(file_tool_skip(call) + (int64_t)count + 1));
    }
}

void file_tool_set_truncation(cubby_value *result, const char *reason) {
    cubby_object_set_take(result, "truncated", cubby_bool(reason != NULL));
    cubby_object_set_take(result, "truncated_by", cubby_string(reason));
}
