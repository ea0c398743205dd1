/* The files that a scenario attaches, and how its patterns see a file. Any thread. */
#ifndef TOOLS_HARNESS_FILES_H
#define TOOLS_HARNESS_FILES_H

#include <cubby/value.h>

#define HARNESS_MAX_FILE_BYTES ((size_t)64 << 20)

/* {size, sha256, text?} */
cubby_value *file_describe(cubby_text bytes);

/* The same for a file of the host's; null if it cannot be read. */
cubby_value *file_observe(int dir_fd, const char *path);

/* Appends to `attachments` what a host_message takes, and to `sent` each file's description. */
int attachments_make(const char *scenario_path, const cubby_value *attach, cubby_value *attachments,
                     cubby_value *sent, cubby_error *error);

#endif
