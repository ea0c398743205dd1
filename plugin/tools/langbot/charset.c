/* Runs charset.py through `exec`. */
#include "plugin/tools/langbot/charset.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/langbot/files.h"

#include <cubby/encoding.h>
#include <string.h>

#define NOT_INSTALLED 127

extern const char langbot_charset_script[]; /* charset.py */

static bool changes(const char *tool) {
    return strcmp(tool, "write") == 0 || strcmp(tool, "edit") == 0;
}

static bool searches(const char *tool) {
    return strcmp(tool, "grep") == 0 || strcmp(tool, "glob") == 0;
}

static bool has_charset(const char *tool) {
    return changes(tool) || strcmp(tool, "read") == 0 || strcmp(tool, "grep") == 0;
}

static bool applies(const struct box *box) {
    return box_is_in_langbot(box) && catalog_grants(box->link->context, "exec");
}

static void add_property(cubby_value *properties, const char *name, const char *type,
                         const char *description) {
    cubby_object_set_take(
        properties, name,
        CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"description", cubby_string(description)}));
}

cubby_value *langbot_charset_schema(const struct box *box, const char *tool,
                                    const cubby_value *schema) {
    cubby_value *extended = cubby_value_copy(schema);
    if (!applies(box) || !cubby_value_is(cubby_get(schema, "properties"), CUBBY_OBJECT)) {
        return extended;
    }
    cubby_value *properties = cubby_value_copy(cubby_get(schema, "properties"));
    if (has_charset(tool)) {
        add_property(properties, "charset", "string",
                     "For text that is not UTF-8 and has no byte order mark, such as GBK.");
    }
    if (strcmp(tool, "read") == 0) {
        add_property(properties, "column", "integer", "In a very long line: the last next_column.");
    } else if (searches(tool)) {
        add_property(properties, "offset", "integer", "The first match to give, from 1.");
    }
    cubby_object_set_take(extended, "properties", properties);
    return extended;
}

/* A file that could not be checked is not handed over to be changed. */
static int ask(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
               bool with_text, cubby_value **answer, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *call = cubby_value_copy(parameters), *outcome = NULL;
    cubby_object_set_take(call, "tool", cubby_string(tool));
    if (!with_text) {
        cubby_object_remove(call, "content");
        cubby_object_remove(call, "old_string");
        cubby_object_remove(call, "new_string");
    }
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    sandbox_append_python(&script, langbot_charset_script, call);
    CUBBY_TRY(sandbox_run_take(sandbox, &script, &outcome, error));
    if (cubby_json_parse(cubby_get_text(outcome, "stdout"), answer, NULL) < 0 &&
        cubby_get_int(outcome, "exit_code", 0) != NOT_INSTALLED) {
        return cubby_fail(error, CUBBY_REMOTE, "the file's charset could not be checked: %s",
                          cubby_text_tail_bytes(cubby_get_text(outcome, "stderr"), 500).data);
    }
    return 0;
}

int langbot_charset_call(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                         size_t page_chars, cubby_value **result, cubby_error *error) {
    /* Skills are not in the box. */
    if (!applies(sandbox->box) || strstr(cubby_get_string(parameters, "path", ""), "/.skills") ||
        cubby_text_equals(cubby_get_text(parameters, "encoding"), "base64")) {
        return 0;
    }
    if (!changes(tool)) {
        return searches(tool) || strcmp(tool, "read") == 0
                   ? langbot_files_look(sandbox, tool, parameters, page_chars, result, error)
                   : 0;
    }
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(ask(sandbox, tool, parameters, false, &answer, error));
    if (cubby_get(answer, "wants_text")) {
        cubby_value_clear(&answer);
        CUBBY_TRY(ask(sandbox, tool, parameters, true, &answer, error));
    }
    *result = cubby_get(answer, "ok") ? CUBBY_MOVE(answer) : NULL;
    return *result != NULL;
}
