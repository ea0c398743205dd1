/* The list goes to the box when the run acquires it. */
#include "tools/host/turn/folders.h"

#include "tools/host/internal.h"

void host_turn_add_folder(host_turn *turn, const char *source, const char *path) {
    cubby_array_push_take(turn->folders, CUBBY_OBJECT_OF({"source", cubby_string(source)},
                                                         {"path", cubby_string(path)}));
}

const cubby_value *host_turn_folders(const host_turn *turn) {
    return turn->folders;
}

int host_call_need_folder(host_call *call, size_t index, cubby_error *error) {
    client *boxes = NULL;
    const char *box_id = NULL;
    if (turn_bound_box(call->turn, &boxes, &box_id, NULL) < 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "this turn has no box");
    }
    CUBBY_AUTO_VALUE cubby_value *name = CUBBY_OBJECT_OF({"name", cubby_string(box_id)}),
                                 *box = NULL;
    CUBBY_TRY(client_call(boxes, "find", name, call->wait, &box, error));
    cubby_value *folders = cubby_value_copy(call->turn->folders);
    cubby_value *needed = cubby_value_copy(cubby_at(folders, index));
    cubby_object_set_take(needed, "needed", cubby_bool(true));
    cubby_array_set_take(folders, index, needed);
    CUBBY_AUTO_VALUE cubby_value *request =
        CUBBY_OBJECT_OF({"door", cubby_value_ref(cubby_get(box, "door"))},
                        {"tenant", cubby_value_ref(cubby_get(box, "tenant"))},
                        {"name", cubby_value_ref(cubby_get(box, "name"))}, {"folders", folders});
    return client_call(boxes, "open", request, call->wait, NULL, error);
}
