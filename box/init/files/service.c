/* The file service's loop and its table of operations. */
#include "box/init/files/service.h"

#include "box/init/files/operations.h"
#include "box/init/files/wire.h"

#include <fcntl.h>
#include <signal.h>

static int serve_make_folder(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    CUBBY_AUTO_CLOSE int fd = -1;
    return folder_open_made(AT_FDCWD, request->path, 0755, &fd, error);
}

static int serve_set_mode(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    mode_t mode = (mode_t)cubby_get_int(request->data, "mode", 0) & 0777;
    return chmod(request->path, mode) < 0 ? place_fail(request->path, error) : 0;
}

static const struct {
    const char *name;
    file_operation *serve;
} operations[] = {
    {"stat", serve_stat},
    {"list", serve_list},
    {"make_folder", serve_make_folder},
    {"set_mode", serve_set_mode},
    {"select", serve_select},
    {"read", serve_read},
    {"read_lines", serve_read_lines},
    {"remove", serve_remove},
    {"upload_begin", serve_upload_begin},
    {"upload", serve_upload},
    {"change", serve_change},
    {"append", serve_append},
    {"undo", serve_undo},
    {"glob", serve_glob},
    {"grep", serve_grep},
};

static cubby_value *answer(open_files *held, const cubby_value *data) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init((size_t)2 * PATH_MAX);
    cubby_error error = {CUBBY_INVALID, "unknown file operation"};
    /* A folder that is copied in may hold a name in both forms. */
    bool any_form = !cubby_get_bool(data, "unsynced", false);
    int resolved = place_resolve(cubby_get_text(data, "path"), any_form, &path, &error);
    file_request request = {held, data, cubby_buffer_text(&path).data};
    CUBBY_AUTO_VALUE cubby_value *reply = cubby_object();
    for (size_t i = 0; resolved == 0 && i < CUBBY_COUNT(operations); i++) {
        if (cubby_text_equals(cubby_get_text(data, "operation"), operations[i].name) &&
            operations[i].serve(&request, reply, &error) == 0) {
            return CUBBY_MOVE(reply);
        }
    }
    return CUBBY_OBJECT_OF({"failure", cubby_string(cubby_code_name(error.code))},
                           {"message", cubby_string(error.message)});
}

int file_service_main(void) {
    /* Past the file size limit, a write must fail with an error that can be reported. */
    (void)signal(SIGXFSZ, SIG_IGN);
    open_files held = {.selected_fd = -1, .upload = UPLOAD_NONE};
    int result = 0;
    while (result == 0) {
        CUBBY_AUTO_VALUE cubby_value *request = NULL;
        result = file_wire_receive(FILE_SERVICE_FD, cubby_wait_forever(), &request, NULL);
        if (result == 0) {
            CUBBY_AUTO_VALUE cubby_value *reply = answer(&held, request);
            result = file_wire_send(FILE_SERVICE_FD, reply, cubby_wait_forever(), NULL);
        }
    }
    cubby_fd_clear(&held.selected_fd);
    upload_clear(&held.upload);
    if (result != CUBBY_DISCONNECTED) {
        return 1;
    }
    /* After a refused write, the engine can name the limit only while this process lives. */
    (void)poll(&(struct pollfd){FILE_SERVICE_FD}, 1, -1);
    return 0;
}
