/* It goes in as an attachment does, so it replaces no file. */
#include "tools/host/calls/save.h"

#include "tools/host/internal.h"

static int give_whole(void *user, files_sink *sink, void *sink_user, cubby_error *error) {
    return sink(sink_user, *(const cubby_text *)user, error);
}

int host_call_save(host_call *call, const char *folder, const char *name, cubby_text content,
                   cubby_value **path, cubby_error *error) {
    client *boxes = NULL;
    const char *box_id = NULL;
    if (turn_bound_box(call->turn, &boxes, &box_id, NULL) < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "this turn has no box");
    }
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    CUBBY_AUTO_VALUE cubby_value *target =
        CUBBY_OBJECT_OF({"box", cubby_string(box_id)}, {"folder", cubby_string(folder)},
                        {"name", cubby_string(name)}, {"size", cubby_int((int64_t)content.size)},
                        {"max_file_bytes", cubby_int(call->host->engine.max_file_bytes)});
    CUBBY_TRY(
        client_upload(boxes, target, give_whole, &content, host_call_wait(call), &stored, error));
    *path = cubby_value_ref(cubby_get(stored, "path"));
    return 0;
}
