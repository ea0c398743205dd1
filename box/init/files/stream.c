/* Moving a file's bytes out and in, as the runs that wire.h describes. */
#include "box/init/files/operations.h"
#include "box/init/files/service.h"
#include "box/init/files/wire.h"

#include <sys/param.h>

#define WAIT cubby_wait_forever()

static char run[FILE_WIRE_RUN_BYTES];

int serve_read(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    int64_t offset = cubby_get_int(request->data, "offset", 0);
    int64_t left = cubby_get_int(request->data, "length", 0);
    for (;;) {
        size_t wanted = (size_t)MIN(left, FILE_WIRE_RUN_BYTES);
        ssize_t count = pread(request->held->selected_fd, run, wanted, offset);
        int result = count < 0 ? cubby_fail_errno(error, "cannot read the file") : 0;
        cubby_text bytes = {run, (size_t)MAX(count, 0)};
        CUBBY_TRY(file_wire_send_run(FILE_SERVICE_FD, bytes, WAIT, error));
        if (count <= 0) {
            return result;
        }
        offset += count;
        left -= count;
    }
}

int serve_upload_begin(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    upload_target target = {request->path,
                            cubby_get_bool(request->data, "append", false),
                            cubby_get_bool(request->data, "no_links", false),
                            (mode_t)cubby_get_int(request->data, "mode", 0) & 0777,
                            cubby_get_bool(request->data, "unsynced", false),
                            cubby_get_bool(request->data, "only_new", false)};
    return upload_begin(&request->held->upload, &target, error);
}

/* The caller's next write fails, and it then reads the reply. */
static void stop_reading(void) {
    shutdown(FILE_SERVICE_FD, SHUT_RD);
    while (read(FILE_SERVICE_FD, run, sizeof run) > 0) {
    }
}

int serve_upload(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    upload *upload = &request->held->upload;
    for (int size; (size = file_wire_receive_run(FILE_SERVICE_FD, run, sizeof run, WAIT, error));) {
        int result = size < 0 ? size : upload_write(upload, (cubby_text){run, (size_t)size}, error);
        if (result < 0) {
            stop_reading();
            return result;
        }
    }
    if (*request->path) {
        strncpy(upload->place.name, basename(request->path), NAME_MAX);
    }
    return upload_finish(upload, error);
}
