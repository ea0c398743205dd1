/* The connection to one file service. */
#ifndef BOX_FILES_LINK_H
#define BOX_FILES_LINK_H

#include "box/engine/process.h"
#include "box/files/files.h"

struct files {
    int fd; /* -1 once requests and replies may be out of step. */
    process *service;
    int audited_uses;
};

/* Sends one request, with `path` if that is not NULL. `reply` may be NULL, and is unchecked. */
int files_ask_take(files *files, const char *operation, const char *path, cubby_value *request,
                   cubby_wait wait, cubby_value **reply, cubby_error *error);

/* Its two halves, for an operation that has bytes between them. */
int files_tell_take(files *files, const char *operation, const char *path, cubby_value *request,
                    cubby_wait wait, cubby_error *error);
int files_hear(files *files, cubby_wait wait, cubby_value **reply, cubby_error *error);

/* For a failure to send or receive. Ends the connection, and says why the service went. */
int files_fail_broken(files *files, int code, cubby_wait wait, cubby_error *error);

/* For a reply that no sound service gives. Ends the connection. */
int files_distrust(files *files, cubby_error *error);

#endif
