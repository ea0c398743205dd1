/* Bulk transfers, whose bytes travel bare, as wire.h describes. */
#include "box/init/files/operations.h"
#include "box/init/files/service.h"
#include "box/init/files/wire.h"

#include <sys/param.h>

#define WAIT cubby_wait_forever()

typedef struct run {
    uint32_t size;
    char bytes[FILE_WIRE_RUN_BYTES];
} run;

static int run_send(const run *run, cubby_error *error) {
    cubby_text framed = {(const char *)run, sizeof run->size + run->size};
    return fd_write_all(FILE_SERVICE_FD, framed, WAIT, FILE_WIRE_PEER, error);
}

int serve_bulk_out(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    static run next;
    int64_t offset = cubby_get_int(request->data, "offset", 0);
    int64_t left = cubby_get_int(request->data, "length", 0);
    int result = 0;
    do {
        size_t wanted = (size_t)MIN(left, (int64_t)sizeof next.bytes);
        ssize_t count = pread(request->held->selected_fd, next.bytes, wanted, offset);
        result = count < 0 ? cubby_fail_errno(error, "cannot read the file") : 0;
        next.size = (uint32_t)MAX(count, 0);
        CUBBY_TRY(run_send(&next, error));
        offset += next.size;
        left -= next.size;
    } while (next.size > 0);
    return result;
}

/* After a failure the rest is read and dropped, so that the reply comes in step. */
int serve_bulk_in(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    static run next;
    int result = 0;
    do {
        CUBBY_TRY(
            file_wire_fill(FILE_SERVICE_FD, (char *)&next.size, sizeof next.size, WAIT, error));
        next.size = MIN(next.size, sizeof next.bytes);
        CUBBY_TRY(file_wire_fill(FILE_SERVICE_FD, next.bytes, next.size, WAIT, error));
        if (result == 0) {
            result =
                upload_write(&request->held->upload, (cubby_text){next.bytes, next.size}, error);
        }
    } while (next.size > 0);
    return result;
}
