/* A Cubby plugin: passes each message to the model, and replies with its answer. */
#include <cubby/host.h>
#include <cubby/plugin.h>

static cubby_value *message_new(const char *role, cubby_text content) {
    return CUBBY_OBJECT_OF({"role", cubby_string(role)}, {"content", cubby_string_text(content)});
}

/* Called for each message, on a thread of its own. Runs overlap, so keep no global state. */
static int answer(cubby_run *run, cubby_error *error) {
    const cubby_value *context = cubby_run_context(run);
    const cubby_value *settings = cubby_get(context, "config");
    cubby_text question = cubby_as_text(cubby_get_path(context, "input.text"));

    /* The host lists the models that this run may use. */
    const cubby_value *models = cubby_get_path(context, "resources.models");
    const char *model = cubby_get_string(cubby_at(models, 0), "model_id", NULL);
    if (!model) {
        return cubby_run_reply(run, "Please pick a model in my settings.", error);
    }

    CUBBY_AUTO_VALUE cubby_value *messages =
        CUBBY_ARRAY_OF(message_new("system", cubby_get_text(settings, "instructions")),
                       message_new("user", question));
    CUBBY_AUTO_REQUEST cubby_request request =
        cubby_request_model(&(cubby_model_query){.model = model, .messages = messages});

    /* The run's wait ends at its deadline, or when the host cancels it. */
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(cubby_request_call(&request, run, cubby_run_wait(run), &reply, error));

    /* The SDK then ends the run: as completed for 0, as failed for an error. */
    const char *text = cubby_as_string(cubby_get_path(reply, "message.content"), "");
    return cubby_run_reply(run, text, error);
}

CUBBY_PLUGIN(answer);
