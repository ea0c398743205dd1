/* Where a zip rests between being received and being unpacked, since it is read from its end. */
#include "box/files/copy/zip.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>

int copy_piece_store(void *user, int64_t offset, cubby_text bytes, cubby_error *error) {
    int fd = *(int *)user;
    if (lseek(fd, offset, SEEK_SET) < 0) {
        return cubby_fail_errno(error, "cannot write the zip");
    }
    return fd_write_all(fd, bytes, cubby_wait_forever(), "the zip", error);
}

int copy_scratch_open(int dir_fd, const char *folder, int *fd, cubby_error *error) {
    *fd = openat(dir_fd, folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (*fd < 0 && errno == EOPNOTSUPP) {
        char name[17];
        cubby_random_hex(name, sizeof name);
        copy_path path = copy_path_join(folder, name);
        *fd = openat(dir_fd, path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (*fd >= 0) {
            unlinkat(dir_fd, path.text, 0);
        }
    }
    return *fd < 0 ? cubby_fail_errno(error, "cannot make a file for the zip in %s", folder) : 0;
}

int64_t copy_box_limit(box *box) {
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(box);
    return cubby_as_int(cubby_get_path(description, "limits.disk_bytes"), 0);
}
