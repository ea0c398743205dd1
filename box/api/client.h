/* The one interface to boxes for Cubby's own commands, whether the engine is in this process, in
 * the one that owns the state folder, or in a service. Any thread; calls block.
 *
 * Actions, with their data and replies. `box` is an id, and a DESCRIPTION is box_describe()'s
 * without the spec.
 *
 *   status {check?}                  engine_status(), with {available, reason?, version, instance}.
 *                                    With `check` false, no box is tried and `available` is true
 *   list {door?, tenant?}            {boxes: [DESCRIPTION], instance}
 *   open {door, tenant?, name, spec?}  DESCRIPTION. Makes a missing box, and starts no process.
 *                                    The keys of `spec` replace those of a box that is there.
 *                                    With `variables`, also as variables_open(). With `folders`,
 *                                    also as box_set_folders(); over the network, only with none
 *   find {name}                      DESCRIPTION and `instance`. `name` is an id, a name,
 *                                    DOOR/NAME, a LangBot chat's reuse key, or 4 or more digits
 *                                    that start an id
 *   rename {box, name | key, plain_key?}    {}. Stops it. A `key` is a chat's reuse key; `list`
 *                                    takes one too. With `all`, `find` adds the `others` that fit.
 *   start {box}, stop {box}, delete {box}   {}
 *   cpu {box}                        {cpu_ms}, as box_cpu_ms()
 *   erase {door, tenant?, names?}    {}, after engine_erase() on every replica
 *
 *   tools {}                         {tools: toolset_describe()}
 *   call {box, tool, arguments?}     {result}. Cancelling it kills what it started
 *   act {box, action}                Use client_act()
 *   progress {box, id}               {output}: the latest of the running action with that id
 *   variables {box, changes?}        {names}, after variables_change()
 *
 *   import {box, name, bytes, folder?}  {name, path, size}. An attachment's `upload`, in one chunk
 *   export {box, paths, max_file_bytes?}    Use client_export()
 *   remove_exported {box, files}     {warning?}, as transfer_remove()
 *
 *   stat {box, path}                 {type: "file" | "folder" | "other", size, mode}
 *   list_files {box, path}           as files_list()
 *   make_folder {box, path}          {}
 *   download {box, path, offset?}    items {bytes}, then {size, mode}
 *   upload {box, id, path, mode?, offset, bytes, last}
 *                                    {}. Chunks come in order under an id of the caller's. The file
 *                                    shows with the last; a lost connection leaves nothing, and
 *                                    neither does a chunk at a wrong offset. Use client_upload()
 *   upload {box, id, name, folder?, size?, max_file_bytes?, offset, bytes, last}
 *                                    The same for an attachment, which gets a free name in the
 *                                    inbox and is held to the cap. Ends with {name, path, size}
 *   pack {box, path}                 items {offset, bytes} and {stage, done, total}, then a summary
 *   zip_piece {box, id, first, offset, bytes}   {}. Gathers a zip, as an upload does a file
 *   unpack {box, id, path, mode?, encoding?}    items {stage, done, total}, then a summary
 *                                    box/api/copy.h uses these three
 *
 * A process has an id that the caller chose, so after a lost connection each of these can be sent
 * again, and the client does that by itself for 15 s. A process is killed and forgotten when no
 * call has named it for 10 minutes.
 *
 *   process_start {box, id, script | argv, workdir?, env?, stdin?, terminal?, rows?, columns?,
 *                  timeout_ms?, instance?}
 *                                    {started}: false if the id is known, and nothing is run. With
 *                                    `instance`, a service that has restarted since refuses
 *   process_read {box, id, stdout_offset, stderr_offset}
 *                                    {stdout, stderr, status?}. Frees what lies below the offsets
 *                                    and waits up to 20 s for more. STATUS comes once all is read
 *   process_write {box, id, offset, bytes?, close?}
 *                                    {closed?}: it reads no more. Skips what was taken before
 *   process_resize {box, id, rows, columns}, process_signal {box, id, signal}   {}
 *   process_kill {box, id}           {}. With every descendant
 *   process_wait {box, id}           STATUS: {end: "exited" | "timed_out" | "killed" | "lost",
 *                                    exit_code, duration_ms, limit?, notice?}
 *   process_forget {box, id}         {}. Kills it if it runs, and frees the id */
#ifndef BOX_API_CLIENT_H
#define BOX_API_CLIENT_H

#include "box/toolset/dispatch.h"
#include "box/toolset/files/transfer.h"

/* A remote engine is told each call's deadline and acts on it. The client waits this much longer
 * before it gives up by itself; the message of CUBBY_TIMED_OUT says which side acted. */
#define CLIENT_GRACE_MS 3000

typedef struct client client;

/* An owner that a client has started. Closing `tie_fd` tells it that this client has gone. */
typedef struct client_owner {
    pid_t pid;
    int tie_fd;
} client_owner;

/* Starts a process that owns the state folder, and blocks until it can be joined. CUBBY_BUSY if the
 * folder has an owner. What it has put in `owner` is the caller's, even after a failure. */
typedef int client_owner_starter(const engine_settings *settings, cubby_wait wait,
                                 client_owner *owner, cubby_error *error);

/* All borrowed while the client is open. */
typedef struct client_options {
    const char *url;   /* Of `cubby serve`: http, https, ws or wss, or HOST:PORT. May be NULL. */
    const char *token; /* For `url`. */

    /* Without a URL: the state folder, and the engine's settings if it has no owner yet. */
    const engine_settings *settings;

    /* NULL makes this process the owner, which suits only a folder that no other command uses. */
    client_owner_starter *start_owner;

    /* As the owner, close without waiting for those that have joined, as a service does. */
    bool leaves_first;
} client_options;

/* Fails with CUBBY_DENIED if this is root and the folder is another user's, who could not open what
 * root made in it. A client joins the owner of such a folder, and never becomes it. */
int client_check_state_user(const char *state_dir, cubby_error *error);

/* The same for a caller that keeps files of its own there. It also makes the folder, and refuses
 * one that has lost a part. */
int client_prepare_state(const char *state_dir, cubby_error *error);

/* A started owner outlives a killed client by a moment. This gives any owner 3 s to exit, for a
 * caller that is about to take the folder itself. */
void client_await_owner_exit(const char *state_dir);

int client_open(const client_options *options, cubby_wait wait, client **opened,
                cubby_error *error);

/* Finish all calls first. The last client of a started owner blocks until that has exited, and a
 * client that is itself the owner until those that joined it have finished. */
void client_close(client *client);
#define AUTO_CLIENT CUBBY_CLEANUP(client_clear)
void client_clear(client **client);

/* Whether the engine is in this process, and so has the settings that it was given. */
bool client_is_owner(client *client);

/* Errors keep their codes. `data` and `reply` may be NULL. After CUBBY_DISCONNECTED, the next call
 * connects anew. */
int client_call(client *client, const char *action, const cubby_value *data, cubby_wait wait,
                cubby_value **reply, cubby_error *error);

/* Fails, with the cause, if no box can start. */
int client_check_boxes(client *client, cubby_wait wait, cubby_error *error);

/* As client_call(), for an action that sends items before its reply. If `sink` fails, so does the
 * call. A remote engine that sends nothing for 2 minutes has timed out. */
typedef int client_sink(void *user, const cubby_value *item, cubby_error *error);
int client_stream(client *client, const char *action, const cubby_value *data, client_sink *sink,
                  void *user, cubby_wait wait, cubby_value **reply, cubby_error *error);

/* dispatch_action() on the box with that id. `listener` may be NULL. */
cubby_value *client_act(client *client, const char *box_id, const cubby_value *action,
                        const status_listener *listener, cubby_wait wait);

/* Gives all of a file to `sink`, in order and in pieces of any size. It watches its own silence. */
typedef int client_source(void *user, files_sink *sink, void *sink_user, cubby_error *error);

/* Sends a file to `target`, which is what `upload` takes beside its chunks. It may take any time,
 * but each chunk has FILES_SILENCE_MS. A `chunk_bytes` in `target` sets their size. A failure
 * leaves no part of it. `reply` may be NULL. */
int client_upload(client *client, const cubby_value *target, client_source *source, void *user,
                  cubby_wait wait, cubby_value **reply, cubby_error *error);

/* What a source does with an open file or a pipe, up to its end. An error names it as `what`. */
int client_read_pieces(int fd, const char *what, files_sink *sink, void *user, cubby_wait wait,
                       cubby_error *error);

typedef struct client_spool {
    int folder_fd; /* Gets the files. */
    int root_fd;   /* Holds that folder, and those of all other exports. */
    int64_t max_file_bytes;
    int64_t max_bytes; /* Of all under the root, which each export looks at every 8 MiB. */
} client_spool;

/* transfer_export() into new files in the spool's folder, synced with it. Each of the result's
 * `files` also has `spool`, its random name there. On failure none is left, and CUBBY_LIMIT may set
 * `result` to the limit's details. Record the files, then pass them to remove_exported. */
int client_export(client *client, const char *box_id, const cubby_value *paths, client_spool given,
                  cubby_wait wait, cubby_value **result, cubby_error *error);

#endif
