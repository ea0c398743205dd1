/* Runs pages.py through `exec`. */
#include "plugin/tools/langbot/files.h"

#include "plugin/tools/langbot/whole.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define MAX_RESULT_BYTES ((size_t)1 << 20)
#define TIMEOUT_SEC 60

extern const char langbot_pages_script[]; /* pages.py */

int langbot_files_look(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                       size_t page_chars, cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *call = cubby_value_copy(parameters), *outcome = NULL;
    cubby_object_set_take(call, "tool", cubby_string(tool));
    cubby_object_set_take(call, "page_chars", cubby_int((int64_t)MIN(page_chars, INT32_MAX)));
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    sandbox_append_python(&script, langbot_pages_script, call);
    CUBBY_AUTO_BUFFER cubby_buffer answer = cubby_buffer_init(MAX_RESULT_BYTES);
    int status = langbot_whole_take(sandbox, &script, TIMEOUT_SEC, MAX_RESULT_BYTES, &answer,
                                    &outcome, error);
    /* A box that is short of disk has no room for a long answer. */
    bool failed = cubby_get_int(outcome, "exit_code", 0) != 0;
    if (status < 0 || failed) {
        return failed ? 0 : status;
    }
    return cubby_json_parse(cubby_buffer_text(&answer), result, NULL) == 0;
}

cubby_value *langbot_files_mend(const cubby_value *result) {
    const char *error = cubby_get_string(result, "error", "");
    if (error[0] != '{' || !strstr(error, " characters truncated] ...\n")) {
        return NULL;
    }
    return CUBBY_OBJECT_OF(
        {"ok", cubby_bool(false)},
        {"error", cubby_string("The answer is longer than this host's file tools can give. Ask for "
                               "less, or use exec with ls, find or grep.")});
}
