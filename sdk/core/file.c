/* Whole reads and writes of files and descriptors. */
#include "sdk/core/file.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

int fd_write_all(int fd, cubby_text bytes, cubby_wait wait, const char *what, cubby_error *error) {
    bool is_socket = true;
    for (size_t at = 0; at < bytes.size;) {
        ssize_t count =
            is_socket ? send(fd, bytes.data + at, bytes.size - at, MSG_NOSIGNAL | MSG_DONTWAIT)
                      : write(fd, bytes.data + at, bytes.size - at);
        if (count >= 0) {
            at += (size_t)count;
        } else if (errno == ENOTSOCK) {
            is_socket = false;
        } else if (errno == EAGAIN) {
            CUBBY_TRY(cubby_wait_fd(wait, fd, POLLOUT, what, error));
        } else if (errno != EINTR) {
            return cubby_fail_errno(error, "cannot write %s", what);
        }
    }
    return 0;
}

int fd_read_all(int fd, cubby_buffer *out, cubby_wait wait, const char *what, cubby_error *error) {
    for (;;) {
        CUBBY_TRY(cubby_wait_fd(wait, fd, POLLIN, what, error));
        char piece[65536];
        ssize_t count = read(fd, piece, sizeof piece);
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            return cubby_fail_errno(error, "cannot read %s", what);
        }
        if (count == 0 || (count > 0 && cubby_buffer_append(out, piece, (size_t)count) < 0)) {
            return cubby_buffer_check(out, what, error);
        }
    }
}

int file_read(int dir_fd, const char *path, cubby_buffer *out, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot open %s", path);
    }
    return fd_read_all(fd, out, cubby_wait_forever(), path, error);
}

int file_replace(int dir_fd, const char *name, cubby_text bytes, mode_t mode, cubby_error *error) {
    char temporary[32];
    (void)snprintf(temporary, sizeof temporary, ".new-%08x%08x", arc4random(), arc4random());
    CUBBY_AUTO_CLOSE int fd =
        openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot write %s", name);
    }
    int result = fd_write_all(fd, bytes, cubby_wait_forever(), name, error);
    if (result == 0 && (fsync(fd) < 0 || renameat(dir_fd, temporary, dir_fd, name) < 0)) {
        result = cubby_fail_errno(error, "cannot write %s", name);
    }
    if (result < 0) {
        unlinkat(dir_fd, temporary, 0);
        return result;
    }
    return fsync(dir_fd) < 0 ? cubby_fail_errno(error, "cannot sync the folder of %s", name) : 0;
}

int folder_open_made(int dir_fd, const char *path, mode_t mode, int *fd, cubby_error *error) {
    *fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0 && errno == ENOENT && strlen(path) < PATH_MAX) {
        char part[PATH_MAX];
        for (size_t end = 0; path[end] != '\0';) {
            end += strspn(path + end, "/");
            end += strcspn(path + end, "/");
            memcpy(part, path, end);
            part[end] = '\0';
            if (mkdirat(dir_fd, part, mode) < 0 && errno != EEXIST) {
                return cubby_fail_errno(error, "cannot make the folder %s", part);
            }
        }
        *fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return *fd < 0 ? cubby_fail_errno(error, "cannot open the folder %s", path) : 0;
}
