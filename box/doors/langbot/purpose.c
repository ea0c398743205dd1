/* The scripts are those of plugin/tools/langbot, and LangBot's own. */
#include "box/doors/langbot/purpose.h"

#include <cubby/encoding.h>
#include <string.h>

#define HOUSEKEEPING "housekeeping"

/* The single-quoted word after `start`, or NULL. */
static cubby_value *word_after(const char *script, const char *start) {
    if (!cubby_text_starts_with(cubby_text_of(script), start)) {
        return NULL;
    }
    CUBBY_AUTO_BUFFER cubby_buffer word = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    const char *at = script + strlen(start);
    for (const char *end; *at == '\'' && (end = strchr(at + 1, '\''));) {
        cubby_buffer_append(&word, at + 1, (size_t)(end - at - 1));
        for (at = end + 1; at[0] == '\\' && at[1] == '\''; at += 2) {
            cubby_buffer_append_string(&word, "'");
        }
    }
    return *at == '\n' ? cubby_string_take(&word) : NULL;
}

/* With no parameters, it only looks after a command that runs already. */
static cubby_value *purpose_of_call(const cubby_value *json) {
    CUBBY_AUTO_VALUE cubby_value *call = NULL;
    if (cubby_json_parse(cubby_as_text(json), &call, NULL) < 0) {
        return CUBBY_OBJECT_OF({"purpose", cubby_string("exec")});
    }
    const cubby_value *given = cubby_get(call, "parameters");
    bool is_shell = cubby_text_equals(cubby_get_text(call, "tool"), "shell");
    const cubby_value *text = cubby_get(given, is_shell ? "command" : "code");
    const char *tool = !cubby_count(given) ? HOUSEKEEPING : is_shell ? "shell" : "python";
    return CUBBY_OBJECT_OF({"purpose", cubby_string(tool)}, {"command", cubby_value_ref(text)});
}

/* The script of one of LangBot's file tools begins by setting its arguments, one on each line. */
static cubby_value *file_tool_arguments(const char *script) {
    bool is_tool = cubby_text_starts_with(cubby_text_of(script), "PYTHON_BIN=");
    const char *start = is_tool ? strstr(script, "\npath = ") : NULL, *end = start;
    while (end && *end && strncmp(end + 1 + strcspn(end + 1, " \n"), " = ", 3) == 0) {
        end = strchrnul(end + 1, '\n');
    }
    return start ? cubby_string_text((cubby_text){start + 1, (size_t)(end - start - 1)}) : NULL;
}

cubby_value *purpose_of(const cubby_value *spec) {
    const char *script = cubby_get_string(spec, "cmd", "");
    cubby_value *command = word_after(script, "{ cubby_command=");
    if (command) {
        return CUBBY_OBJECT_OF({"purpose", cubby_string("exec")}, {"command", command});
    }
    CUBBY_AUTO_VALUE cubby_value *call = word_after(script, "{ cubby_call=");
    if (call) {
        return purpose_of_call(call);
    }
    command = file_tool_arguments(script);
    if (command) {
        return CUBBY_OBJECT_OF({"purpose", cubby_string("file tool")}, {"command", command});
    }
    /* A model can add the first variable to its command, but cannot take the second away. */
    bool is_own =
        (cubby_get_path(spec, "env.CUBBY_UNSEEN") && !cubby_get_path(spec, "env.CUBBY_SCREEN")) ||
        cubby_text_starts_with(cubby_text_of(script), "{ cubby_out=") ||
        cubby_text_starts_with(cubby_text_of(script), "python3 - <<'LBPY'\n");
    return CUBBY_OBJECT_OF({"purpose", cubby_string(is_own && *script ? HOUSEKEEPING : "exec")});
}
