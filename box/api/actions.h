/* The API's server's actions, apart from how their requests arrive. Any thread. */
#ifndef BOX_API_ACTIONS_H
#define BOX_API_ACTIONS_H

#include "box/api/client.h"
#include "box/api/server.h"

typedef struct process_table process_table;
typedef struct upload_table upload_table;

/* What all of a door's callers share. */
typedef struct api_service {
    engine *engine;
    process_table *processes;
    char instance[17]; /* Differs after a restart. */
} api_service;

/* One caller. */
typedef struct api_caller {
    const api_service *service;
    api_terms terms;
    upload_table *uploads;
} api_caller;

typedef struct api_request {
    const api_caller *caller;
    const cubby_value *data;
    cubby_wait wait;
    client_sink *send;
    void *send_user;
    box *box; /* Set by api_run(), for an action on a box. */
} api_request;

/* May leave `reply` NULL, which means {}. */
typedef int api_handler(const api_request *request, cubby_value **reply, cubby_error *error);

enum {
    ACTION_ON_BOX = 1,
    ACTION_STREAMS = 2,    /* Over RPC, its stream is {item} any number of times, then {reply}. */
    ACTION_REPEATABLE = 4, /* Sending it twice does no more than sending it once. */
    ACTION_QUIET = 8,      /* Its stream may be silent for as long as it runs. */
};

typedef struct api_action {
    const char *name;
    api_handler *run;
    int traits;
} api_action;

int api_action_find(const char *name, const api_action **action, cubby_error *error);
int api_run(const api_action *action, api_request request, cubby_value **reply, cubby_error *error);

/* A copy of a box's spec, or of changes to it, with the network held to the caller's ceiling. */
cubby_value *api_bound_spec(const api_caller *caller, const cubby_value *spec);

/* A member of the request's data that must be there, as a string with no NUL. */
int api_need_string(const api_request *request, const char *key, const char **string,
                    cubby_error *error);

/* One that may be absent, which leaves `number` as it is. */
int api_read_number(const api_request *request, const char *key, int64_t most, int64_t *number,
                    cubby_error *error);

api_handler action_status, action_list, action_open, action_find, action_start, action_stop,
    action_cpu, action_rename, action_delete, action_erase;
api_handler action_tools, action_call, action_import, action_export, action_remove_exported;
api_handler action_stat, action_list_files, action_make_folder, action_download, action_upload;
api_handler action_act, action_progress, action_variables, action_pack, action_zip_piece,
    action_unpack;
api_handler action_process_start, action_process_read, action_process_write, action_process_resize,
    action_process_signal, action_process_kill, action_process_wait, action_process_forget;

/* A caller's unfinished uploads, which freeing abandons. NULL without memory. */
upload_table *upload_table_new(void);
void upload_table_free(upload_table *table);

#endif
