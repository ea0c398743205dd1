/* Runs charset.py through `exec`. */
#include "plugin/tools/langbot/charset.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/langbot/exec.h"
#include "plugin/tools/langbot/files.h"

#include <cubby/encoding.h>
#include <string.h>

#define NOT_INSTALLED 127

extern const char langbot_charset_script[]; /* charset.py */

static bool changes(const char *tool) {
    return strcmp(tool, "write") == 0 || strcmp(tool, "edit") == 0;
}

static bool applies(const struct box *box, const char *tool) {
    return (changes(tool) || strcmp(tool, "read") == 0 || strcmp(tool, "grep") == 0) &&
           box_is_in_langbot(box) && catalog_grants(box->link->context, "exec");
}

cubby_value *langbot_charset_schema(const struct box *box, const char *tool,
                                    const cubby_value *schema) {
    cubby_value *extended = cubby_value_copy(schema);
    if (applies(box, tool) && cubby_value_is(cubby_get(schema, "properties"), CUBBY_OBJECT)) {
        cubby_value *properties = cubby_value_copy(cubby_get(schema, "properties"));
        cubby_object_set_take(
            properties, "charset",
            CUBBY_OBJECT_OF(
                {"type", cubby_string("string")},
                {"description",
                 cubby_string(
                     "For text that is not UTF-8 and has no byte order mark, such as GBK.")}));
        cubby_object_set_take(extended, "properties", properties);
    }
    return extended;
}

/* A file that could not be checked may still be read, but is not handed over to be changed. */
static int ask(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
               bool with_text, cubby_value **answer, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *call = cubby_value_copy(parameters), *outcome = NULL;
    cubby_object_set_take(call, "tool", cubby_string(tool));
    if (!with_text) {
        cubby_object_remove(call, "content");
        cubby_object_remove(call, "old_string");
        cubby_object_remove(call, "new_string");
    }
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(call);
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&script, "printf %s ");
    cubby_buffer_append_quoted(&script, cubby_as_text(json));
    cubby_buffer_append_string(&script, " | python3 -IS -c ");
    cubby_buffer_append_quoted(&script, cubby_text_of(langbot_charset_script));
    CUBBY_TRY(sandbox_run_take(sandbox, &script, &outcome, error));
    if (cubby_json_parse(cubby_get_text(outcome, "stdout"), answer, NULL) < 0 && changes(tool) &&
        cubby_get_int(outcome, "exit_code", 0) != NOT_INSTALLED) {
        return cubby_fail(error, CUBBY_REMOTE, "the file's charset could not be checked: %s",
                          cubby_text_tail_bytes(cubby_get_text(outcome, "stderr"), 500).data);
    }
    return 0;
}

static cubby_value *page_of_copy(struct sandbox *sandbox, const cubby_value *parameters,
                                 const cubby_value *answer, size_t page_chars) {
    CUBBY_AUTO_VALUE cubby_value *asked = cubby_value_copy(parameters),
                                 *facts = cubby_value_copy(answer);
    cubby_object_set_take(asked, "path", cubby_value_ref(cubby_get(answer, "copy")));
    cubby_value *page = langbot_files_mend(sandbox, "read", asked, NULL, page_chars);
    cubby_object_remove(facts, "copy");
    if (page) {
        cubby_object_merge(page, facts);
    }
    return page;
}

int langbot_charset_call(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                         size_t page_chars, cubby_value **result, cubby_error *error) {
    /* Skills are not in the box, and saved output is UTF-8. */
    const char *path = cubby_get_string(parameters, "path", "");
    if (!applies(sandbox->box, tool) || strstr(path, "/.skills") ||
        strstr(path, LANGBOT_OUTPUT_ROOT) ||
        cubby_text_equals(cubby_get_text(parameters, "encoding"), "base64")) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(sandbox, tool, parameters, false, &answer, error));
    if (cubby_get(answer, "wants_text")) {
        cubby_value_clear(&answer);
        CUBBY_TRY(ask(sandbox, tool, parameters, true, &answer, error));
    }
    if (cubby_get(answer, "copy")) {
        *result = page_of_copy(sandbox, parameters, answer, page_chars);
    } else {
        *result = cubby_get(answer, "ok") ? CUBBY_MOVE(answer) : NULL;
    }
    return *result != NULL;
}
