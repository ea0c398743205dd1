/* The API's handlers, which door.c lists. */
#ifndef BOX_DOORS_LANGSMITH_ROUTES_H
#define BOX_DOORS_LANGSMITH_ROUTES_H

#include "box/doors/langsmith/call.h"

/* boxes.c */
api_handler api_box_create, api_box_list, api_box_get, api_box_status, api_box_update,
    api_box_start, api_box_stop, api_box_delete;

/* Opens the call's box, by name or else by id. */
int api_box_find(api_call *call, cubby_error *error);

/* Opens the call's box by id alone, and warms it under the operator's present settings. */
int api_box_wake(api_call *call, cubby_error *error);

/* snapshots.c */
api_handler api_snapshot_capture, api_snapshot_list, api_snapshot_get, api_snapshot_tags,
    api_snapshot_delete;

/* As snapshot_find(), and by the id that a snapshot had while it was being taken. */
int api_snapshot_find(const api_call *call, const char *reference, cubby_value **snapshot,
                      cubby_error *error);

/* transfer.c and search.c */
api_handler api_upload, api_download, api_glob, api_grep;

/* events.c */
api_handler api_stream_start, api_stream_resume, api_stream_stdin, api_stream_kill;

/* socket.c */
api_handler api_socket;

/* Gives a failed file operation its status, and `error_type` unless the file is missing. */
int api_file_failure(api_call *call, const char *error_type, int code);

#endif
