/* Each is a call or two on the host's box client. */
#include "tools/harness/inspect.h"

#include "box/api/client.h"
#include "tools/harness/files.h"

#include <cubby/encoding.h>

static int ask_take(const stage *self, const char *action, cubby_value *data, client_sink *sink,
                    void *user, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = data;
    if (cubby_get(owned, "box") && !cubby_get_string(owned, "box", NULL)) {
        return cubby_fail(error, CUBBY_INVALID, "the chat has not used a box yet");
    }
    client *boxes = NULL;
    cubby_wait wait = self->options->wait;
    CUBBY_TRY(host_boxes(self->host, wait, &boxes, error));
    return sink ? client_stream(boxes, action, owned, sink, user, wait, reply, error)
                : client_call(boxes, action, owned, wait, reply, error);
}

static int append_bytes(cubby_buffer *out, const cubby_value *value, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    CUBBY_TRY(cubby_value_to_bytes(value, &bytes, error));
    cubby_buffer_append_text(out, cubby_as_text(bytes));
    return cubby_buffer_check(out, "what the box gave", error);
}

int inspect_run(const stage *self, const cubby_value *box_name, const cubby_value *command,
                cubby_value **result, cubby_error *error) {
    char id[33];
    cubby_random_hex(id, sizeof id);
    CUBBY_AUTO_VALUE cubby_value *process =
        CUBBY_OBJECT_OF({"box", cubby_value_ref(box_name)}, {"id", cubby_string(id)});
    cubby_value *start = cubby_value_copy(process);
    cubby_object_set_take(start, "script", cubby_value_ref(command));
    CUBBY_TRY(ask_take(self, "process_start", start, NULL, NULL, NULL, error));
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer err = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    while (!cubby_value_is(cubby_get(reply, "status"), CUBBY_OBJECT)) {
        cubby_value_clear(&reply);
        cubby_value *read = cubby_value_copy(process);
        cubby_object_set_take(read, "stdout_offset", cubby_int((int64_t)out.size));
        cubby_object_set_take(read, "stderr_offset", cubby_int((int64_t)err.size));
        CUBBY_TRY(ask_take(self, "process_read", read, NULL, NULL, &reply, error));
        CUBBY_TRY(append_bytes(&out, cubby_get(reply, "stdout"), error));
        CUBBY_TRY(append_bytes(&err, cubby_get(reply, "stderr"), error));
    }
    CUBBY_TRY(ask_take(self, "process_forget", CUBBY_MOVE(process), NULL, NULL, NULL, error));
    *result =
        CUBBY_OBJECT_OF({"exit_code", cubby_value_ref(cubby_get_path(reply, "status.exit_code"))},
                        {"stdout", cubby_string_take(&out)}, {"stderr", cubby_string_take(&err)});
    return 0;
}

static int gather_bytes(void *user, const cubby_value *item, cubby_error *error) {
    return append_bytes(user, cubby_get(item, "bytes"), error);
}

int inspect_files(const stage *self, const cubby_value *box_name, const cubby_value *paths,
                  cubby_value **files, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = cubby_object();
    for (size_t i = 0; i < cubby_count(paths); i++) {
        cubby_text path = cubby_key_at(paths, i);
        CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(HARNESS_MAX_FILE_BYTES);
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        cubby_value *data =
            CUBBY_OBJECT_OF({"box", cubby_value_ref(box_name)}, {"path", cubby_string_text(path)});
        int code = ask_take(self, "download", data, gather_bytes, &bytes, &reply, error);
        if (code == CUBBY_NOT_FOUND) {
            cubby_object_set_text_take(found, path, NULL);
            continue;
        }
        if (code < 0) {
            return cubby_error_prefix(error, "cannot look at %s", path.data);
        }
        cubby_value *file = file_describe(cubby_buffer_text(&bytes));
        unsigned mode = (unsigned)cubby_get_int(reply, "mode", 0) & 07777;
        cubby_object_set_take(file, "mode", cubby_string_printf("%o", mode));
        cubby_object_set_text_take(found, path, file);
    }
    *files = CUBBY_MOVE(found);
    return 0;
}

int inspect_stop(const stage *self, const cubby_value *box_name, cubby_error *error) {
    cubby_value *data = CUBBY_OBJECT_OF({"box", cubby_value_ref(box_name)});
    return ask_take(self, "stop", data, NULL, NULL, NULL, error);
}

int inspect_boxes(const stage *self, cubby_value **boxes, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(ask_take(self, "list", cubby_object(), NULL, NULL, &reply, error));
    *boxes = cubby_value_ref(cubby_get(reply, "boxes"));
    return 0;
}
