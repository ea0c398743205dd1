/* Passes a call to keeper.py. */
#include "plugin/tools/langbot/workbench.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/langbot/kit.h"
#include "plugin/tools/langbot/whole.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_TEXT_BYTES ((size_t)1 << 20)
#define MAX_RESULT_BYTES ((size_t)2 << 20)
#define EXEC_TIMEOUT_SEC 120
#define NO_KIT 97
#define NO_PYTHON 127

extern const char langbot_workbench_json[]; /* workbench.json */

cubby_value *langbot_session_tools(const struct box *box) {
    cubby_value *tools = NULL;
    if (box->needed && box_is_in_langbot(box) && catalog_grants(box->link->context, "exec")) {
        cubby_json_parse(cubby_text_of(langbot_workbench_json), &tools, NULL);
    }
    return tools ? tools : cubby_array();
}

static int check(const char *tool, const cubby_value *parameters, cubby_error *error) {
    const char *name = strcmp(tool, "shell") == 0 ? "command" : "code";
    cubby_text text = cubby_get_text(parameters, name);
    if (!cubby_value_is(cubby_get(parameters, name), CUBBY_STRING)) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" is required, as a string", name);
    }
    if (text.size > MAX_TEXT_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the %s is over the limit of 1 MiB", name);
    }
    /* LangBot mounts a skill for the one command that names it. */
    if (strstr(text.data, "/workspace/.skills/")) {
        return cubby_fail(error, CUBBY_INVALID, "only exec can run a skill's files");
    }
    return 0;
}

int langbot_session_wrap(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                         const cubby_value *job, cubby_value **sent, cubby_error *error) {
    if (parameters) {
        CUBBY_TRY(check(tool, parameters, error));
    }
    const cubby_zone *zone = &sandbox->box->link->zone;
    CUBBY_AUTO_VALUE cubby_value *call =
        CUBBY_OBJECT_OF({"tool", cubby_string(tool)}, {"parameters", cubby_value_ref(parameters)},
                        {"job", cubby_value_ref(job)}, {"zone", cubby_string(zone->name)},
                        {"zone_offset_s", cubby_int(zone->offset_s)});
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(call);
    CUBBY_AUTO_VALUE cubby_value *exec =
        CUBBY_OBJECT_OF({"timeout_sec", cubby_int(EXEC_TIMEOUT_SEC)});

    /* The call stands first, for LangBot's log. A runtime may put `cd FOLDER &&` in front. */
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&script, "{ cubby_call=");
    cubby_buffer_append_quoted(&script, cubby_as_text(json));
    cubby_buffer_append_string(&script, "\n");
    langbot_kit_append(&script, exec, &sandbox->kit_sent_for_session);
    cubby_buffer_printf(&script,
                        "[ -d \"$cubby_kit\" ] || exit %d\n"
                        "printf %%s \"$cubby_call\" | python3 -IS \"$cubby_kit/keeper.py\" $$; }",
                        NO_KIT);
    CUBBY_TRY(cubby_buffer_check(&script, "the command", error));
    cubby_object_set_take(exec, "command", cubby_string_take(&script));
    *sent = CUBBY_MOVE(exec);
    return 0;
}

/* Cubby's box service tells of limits and of lost jobs in lines on stderr. */
static void add_news(cubby_value *result, cubby_text errors) {
    const char *news = strstr(errors.data, "cubby: "),
               *own = cubby_get_string(result, "notice", "");
    if (news) {
        cubby_object_set_take(result, "notice",
                              cubby_string_printf("%s%s%s", own, *own ? "\n" : "", news));
    }
}

int langbot_session_result(struct sandbox *sandbox, const cubby_value *given, cubby_value **result,
                           cubby_error *error) {
    int64_t code = cubby_get_int(given, "exit_code", -1);
    cubby_text errors = cubby_get_text(given, "stderr"), printed = cubby_get_text(given, "stdout");
    if (code == NO_KIT) {
        sandbox->kit_sent_for_session = false;
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "nothing ran, because the box is new or its disk is full. Call again");
    }
    if (code == NO_PYTHON) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "this needs python3 in the box: use exec");
    }
    if (printed.size == 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "the call was cut short, and its variables may be lost. %s",
                          cubby_text_tail_bytes(errors, 600).data);
    }
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(MAX_RESULT_BYTES);
    CUBBY_TRY(langbot_whole_collect(sandbox, printed, MAX_RESULT_BYTES, &json, error));
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    if (cubby_json_parse(cubby_buffer_text(&json), &answer, NULL) < 0 ||
        !cubby_value_is(answer, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_REMOTE, "the box's answer cannot be read");
    }
    add_news(answer, errors);
    *result = CUBBY_MOVE(answer);
    return 0;
}
