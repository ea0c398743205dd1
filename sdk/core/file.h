/* Whole reads and writes of the caller's own files and descriptors. Any thread; they block. */
#ifndef SDK_CORE_FILE_H
#define SDK_CORE_FILE_H

#include <cubby/value.h>
#include <cubby/wait.h>
#include <sys/types.h>

/* Writes all of `bytes`. The wait applies if `fd` is non-blocking or a socket, and a socket
 * raises no SIGPIPE. `what` names the descriptor in an error. */
int fd_write_all(int fd, cubby_text bytes, cubby_wait wait, const char *what, cubby_error *error);

/* Appends until the end of input, or fails at the buffer's maximum. */
int fd_read_all(int fd, cubby_buffer *out, cubby_wait wait, const char *what, cubby_error *error);

/* Appends the file at `path`, relative to `dir_fd` (or AT_FDCWD). */
int file_read(int dir_fd, const char *path, cubby_buffer *out, cubby_error *error);

/* Parses a JSON file of at most 16 MiB that a person wrote. An error names the file and line. */
int file_read_json(const char *path, cubby_value **value, cubby_error *error);

/* Replaces `name` in the open folder `dir_fd` in one step, and syncs file and folder. */
int file_replace(int dir_fd, const char *name, cubby_text bytes, mode_t mode, cubby_error *error);

/* Makes `path` and its missing parents, and opens it. */
int folder_open_made(int dir_fd, const char *path, mode_t mode, int *fd, cubby_error *error);

#endif
