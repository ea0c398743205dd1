/* The native door's actions, apart from how their requests arrive. Any thread. */
#ifndef BOX_API_ACTIONS_H
#define BOX_API_ACTIONS_H

#include "box/api/client.h"
#include "box/api/server.h"

typedef struct process_table process_table;
typedef struct upload_table upload_table;

/* What all of a door's callers share. */
typedef struct native_service {
    engine *engine;
    process_table *processes;
    char instance[17]; /* Differs after a restart. */
} native_service;

/* One caller. */
typedef struct native_session {
    const native_service *service;
    native_terms terms;
    upload_table *uploads;
} native_session;

typedef struct native_request {
    const native_session *session;
    const cubby_value *data;
    cubby_wait wait;
    client_sink *send;
    void *send_user;
    box *box; /* Set by native_run(), for an action on a box. */
} native_request;

/* May leave `reply` NULL, which means {}. */
typedef int native_handler(const native_request *request, cubby_value **reply, cubby_error *error);

enum {
    ACTION_ON_BOX = 1,
    ACTION_STREAMS = 2,    /* Over RPC, its stream is {item} any number of times, then {reply}. */
    ACTION_REPEATABLE = 4, /* Sending it twice does no more than sending it once. */
    ACTION_QUIET = 8,      /* Its stream may be silent for as long as it runs. */
};

typedef struct native_action {
    const char *name;
    native_handler *run;
    int traits;
} native_action;

int native_action_find(const char *name, const native_action **action, cubby_error *error);
int native_run(const native_action *action, native_request request, cubby_value **reply,
               cubby_error *error);

/* A copy of a box's spec, or of changes to it, with the network held to the caller's ceiling. */
cubby_value *native_bound_spec(const native_session *session, const cubby_value *spec);

/* A member of the request's data that must be there, as a string with no NUL. */
int native_need_string(const native_request *request, const char *key, const char **string,
                       cubby_error *error);

/* One that may be absent, which leaves `number` as it is. */
int native_read_number(const native_request *request, const char *key, int64_t most,
                       int64_t *number, cubby_error *error);

native_handler action_status, action_list, action_open, action_find, action_start, action_stop,
    action_rename, action_delete;
native_handler action_tools, action_call, action_import, action_export, action_remove_exported;
native_handler action_stat, action_list_files, action_make_folder, action_download, action_upload;
native_handler action_act, action_progress, action_variables, action_pack, action_zip_piece,
    action_unpack;
native_handler action_process_start, action_process_read, action_process_write,
    action_process_resize, action_process_signal, action_process_kill, action_process_wait,
    action_process_forget;

/* A caller's unfinished uploads, which freeing abandons. NULL without memory. */
upload_table *upload_table_new(void);
void upload_table_free(upload_table *table);

#endif
