/* A plugin that answers with its run's id, and then never returns if it was told to hang. */
#include <cubby/plugin.h>
#include <unistd.h>

static int answer(cubby_run *run, cubby_error *error) {
    CUBBY_TRY(cubby_run_reply(run, cubby_run_id(run), error));
    const cubby_value *text = cubby_get_path(cubby_run_context(run), "input.text");
    while (cubby_text_equals(cubby_as_text(text), "hang")) {
        pause();
    }
    return 0;
}

CUBBY_PLUGIN(answer);
