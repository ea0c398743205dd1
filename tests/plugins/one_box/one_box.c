/* A plugin that knows nothing of scopes, and wants one box for all chats. A message is a command,
 * or `@ID COMMAND` for a box whose id it remembers. The answer is the box's id and the output. */
#include <cubby/plugin.h>
#include <string.h>

static int ask_take(cubby_run *run, const char *action, cubby_value *data, cubby_value **reply,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = data;
    return cubby_run_call(run, action, request, cubby_run_wait(run), reply, error);
}

static int answer(cubby_run *run, cubby_error *error) {
    const char *text = cubby_as_string(cubby_get_path(cubby_run_context(run), "input.text"), "");
    size_t skipped = text[0] == '@' ? strcspn(text, " ") : 0;
    CUBBY_AUTO_VALUE cubby_value *box = NULL, *bound = NULL, *ran = NULL;
    CUBBY_TRY(skipped ? 0
                      : ask_take(run, "acquire_box",
                                 CUBBY_OBJECT_OF({"reuse_key", cubby_string("all")}), &box, error));
    cubby_text id = skipped ? (cubby_text){text + 1, skipped - 1} : cubby_get_text(box, "id");
    if (ask_take(run, "bind_box", CUBBY_OBJECT_OF({"box_id", cubby_string_text(id)}), &bound,
                 error) < 0) {
        return cubby_run_reply(run, "refused", error);
    }
    cubby_value *parameters = CUBBY_OBJECT_OF({"command", cubby_string(text + skipped)});
    CUBBY_TRY(
        ask_take(run, "call_tool",
                 CUBBY_OBJECT_OF({"tool_name", cubby_string("exec")}, {"parameters", parameters}),
                 &ran, error));
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_string_printf("%s %s", cubby_get_string(bound, "box_id", ""),
                            cubby_as_string(cubby_get_path(ran, "result.stdout"), ""));
    return cubby_run_reply(run, cubby_as_string(words, ""), error);
}

CUBBY_PLUGIN(answer);
