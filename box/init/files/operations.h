/* What the file service can do. box/files/files.h has each operation's contract. */
#ifndef BOX_INIT_FILES_OPERATIONS_H
#define BOX_INIT_FILES_OPERATIONS_H

#include "box/init/files/upload.h"

typedef struct open_files {
    int selected_fd;
    upload upload;
} open_files;

typedef struct file_request {
    open_files *held;
    const cubby_value *data;
    const char *path;
} file_request;

/* `reply` is an empty object to fill. */
typedef int file_operation(const file_request *request, cubby_value *reply, cubby_error *error);

file_operation serve_stat, serve_list, serve_select, serve_read, serve_read_lines, serve_remove;
file_operation serve_change, serve_append, serve_undo, serve_glob, serve_grep;
file_operation serve_upload_begin, serve_upload;

#endif
