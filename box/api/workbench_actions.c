/* Actions that use a box's tools and set its variables, and the client's half of the first. */
#include "box/api/actions.h"
#include "box/toolset/common/progress.h"
#include "box/toolset/workbench/variables.h"

static void send_status(void *user, const cubby_value *status) {
    const api_request *request = user;
    (void)request->send(request->send_user, status, NULL); /* A lost caller ends the wait too. */
}

int action_act(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)error;
    status_listener listener = {send_status, (void *)request};
    const cubby_value *action = cubby_get(request->data, "action");
    progress output;
    progress_begin(&output, request->box, cubby_get_string(action, "id", NULL));
    *reply = dispatch_action(request->box, action, &listener, request->wait);
    progress_end(&output);
    return 0;
}

int action_progress(const api_request *request, cubby_value **reply, cubby_error *error) {
    const char *id = NULL;
    CUBBY_TRY(api_need_string(request, "id", &id, error));
    *reply = CUBBY_OBJECT_OF({"output", progress_read(request->box, id)});
    return 0;
}

int action_variables(const api_request *request, cubby_value **reply, cubby_error *error) {
    const cubby_value *changes = cubby_get(request->data, "changes");
    CUBBY_TRY(changes ? variables_change(request->box, changes, error) : 0);
    *reply = CUBBY_OBJECT_OF({"names", variables_names(request->box)});
    return 0;
}

static int take_status(void *user, const cubby_value *status, cubby_error *error) {
    (void)error;
    const status_listener *listener = user;
    if (listener && listener->tell) {
        listener->tell(listener->user, status);
    }
    return 0;
}

cubby_value *client_act(client *client, const char *box_id, const cubby_value *action,
                        const status_listener *listener, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"box", cubby_string(box_id)}, {"action", cubby_value_ref(action)});
    cubby_value *observation = NULL;
    cubby_error error;
    int result = client_stream(client, "act", data, take_status, (void *)listener, wait,
                               &observation, &error);
    if (result == CUBBY_DISCONNECTED) {
        status_tell(listener, "connection_lost", true, error.message);
    }
    return result < 0 ? observation_of_error(action, &error) : observation;
}
