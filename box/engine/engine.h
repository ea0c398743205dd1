/* The box engine: boxes on disk, and the bubblewrap process that each has while it is warm. It
 * knows no protocol. Every function may be called from any thread; those with a wait block. */
#ifndef BOX_ENGINE_ENGINE_H
#define BOX_ENGINE_ENGINE_H

#include "box/engine/settings.h"

#include <cubby/value.h>
#include <cubby/wait.h>

/* Inside every box, whoever runs the engine. */
#define BOX_USER "box"
#define BOX_USER_ID "1000"
#define BOX_HOME "/home/" BOX_USER
#define BOX_WORKSPACE "/workspace"

typedef struct engine engine;
typedef struct box box;

/* Takes the state folder, making it if need be. CUBBY_BUSY if another process owns it. Makes
 * this process ignore SIGPIPE, and raises its limit on open files. */
int engine_open(const engine_settings *settings, engine **opened, cubby_error *error);

/* Stops every box. Release all boxes and processes first. */
void engine_close(engine *engine);

/* The state folder, owned by the engine. */
int engine_state_fd(const engine *engine);

/* That setting, which the engine only keeps. */
int64_t engine_max_file_bytes(const engine *engine);

/* Does now what the first start of a box would have to do first. It starts none, and writes nothing
 * in the state folder. */
void engine_get_ready(engine *engine);

/* 0 if a box can be isolated here; else CUBBY_UNAVAILABLE with the cause and the fix. Cached. */
int engine_check(engine *engine, cubby_wait wait, cubby_error *error);

/* {boxes, max_boxes, warm, max_warm, processes, disk_free_bytes, disk_free_inodes, disk_level,
 * limits: {memory: "hard" | "soft", ...}, soft_because,
 * counters: {...}} */
cubby_value *engine_status(engine *engine);

/* The boxes' proxy, owned by the engine. */
proxy *engine_proxy(const engine *engine);

typedef struct box_key {
    const char *door; /* Such as "chat", "langbot", "mcp", "langsmith" or "openenv". */
    const char *tenant;
    const char *name;
} box_key;

/* A box's spec is an object, stored with it. Every key is optional; the engine's settings give
 * the defaults and, for the four limits, the ceilings.
 *   memory_bytes, max_processes, cpu_percent, disk_bytes
 *   limit_names                  {one of those four keys: what the client calls that setting}, for
 *                                messages about a limit that the client has set
 *   idle_stop_ms, retention_ms   0 is never; retention counts from the stop
 *   ephemeral                    true: deleted when the engine closes or next opens
 *   env                          {NAME: text} for every process
 *   network                      a policy, as box/proxy/proxy.h describes it; absent is off
 *   holds_secrets                true: `env` and `network` are not stored, and last only while
 *                                the engine is open
 *   image                        the name of its root file system; once set, it stays
 *   writable_root                true: with no image, / is a folder of the box's own, which lasts
 *                                and counts as its disk. The system's folders stay read-only
 *   notes, had_*                 the door's own and other modules', which the engine only keeps */

typedef enum box_open_mode {
    BOX_FIND,           /* CUBBY_NOT_FOUND if it is missing. */
    BOX_CREATE,         /* CUBBY_EXISTS if it is there. */
    BOX_FIND_OR_CREATE, /* `spec` applies only to a new box. */
} box_open_mode;

/* Gives a reference. Starts no process, and a reference alone does not keep a box warm. */
int box_open(engine *engine, const box_key *key, box_open_mode mode, const cubby_value *spec,
             box **opened, cubby_error *error);
int box_open_id(engine *engine, const char *id, box **opened, cubby_error *error);
box *box_ref(box *box);
void box_release(box *box);
#define AUTO_BOX CUBBY_CLEANUP(box_clear)
void box_clear(box **box);

const char *box_id(const box *box);
engine *box_engine(const box *box);

/* {id, door, tenant, name, image?, state: "stopped" | "warm" | "busy", spec, limits (as applied),
 * created_at_ms, used_at_ms, stopped_at_ms, size_bytes, entries, last_error, starts, cpu_ms}. The
 * spec may hold secrets, so a door picks what it shows. `starts` rises each time the box is warmed.
 */
cubby_value *box_describe(box *box);

/* The CPU time of all its processes since the box was made. A description's may be a second old,
 * and this is read now. A crash of the engine loses the last few seconds. */
int64_t box_cpu_ms(box *box);

/* An array of the same. A NULL `door` or `tenant` matches all. */
int engine_list(engine *engine, const char *door, const char *tenant, cubby_value **boxes,
                cubby_error *error);

/* Replaces the spec's keys that `changes` has; null removes one. The network policy and the
 * lifetimes apply at once, `env` to new processes, and the limits from the next start. */
int box_update(box *box, const cubby_value *changes, cubby_error *error);
int box_rename(box *box, const char *name, cubby_error *error);

/* Warms the box; starting a process does so too. At the cap, callers wait in turn for an idle
 * box to be stopped. After BOX_TURN_WAIT_MS, or at their own deadline, this is CUBBY_BUSY. */
#define BOX_TURN_WAIT_MS 50000
int box_start(box *box, cubby_wait wait, cubby_error *error);

/* Ends every process and keeps the files. */
int box_stop(box *box, cubby_wait wait, cubby_error *error);

/* Stops the box and removes it with its files. References stay valid, and their calls fail. */
int box_delete(box *box, cubby_wait wait, cubby_error *error);

/* Removes what deleted boxes leave behind: files in the trash, old rows in the store's file, and
 * for boxes with one of `names`, an array, their lines in the audit log and any note of expiry. */
int engine_erase(engine *engine, const char *door, const char *tenant, const cubby_value *names,
                 cubby_wait wait, cubby_error *error);

/* A folder of the machine inside a box. `fd` is borrowed, and what it refers to is what is bound.
 */
typedef struct box_mount {
    int fd; /* -1 hides `path` under an empty read-only folder. */
    const char *path;
    bool writable;
} box_mount;

/* Mounts for the box's starts while this engine is open; one at /workspace takes the private
 * workspace's place. They are not stored. */
int box_set_mounts(box *box, const box_mount *mounts, size_t count, cubby_error *error);

/* Replaces the box's read-only folders with [{source, path, needed?}], as system/shared_folder.h
 * allows them. They are not stored. A start leaves out those that are missing or unfit by then.
 *
 * A warm box gets them at its next start. If it is idle, it is stopped for a shared or `needed` one
 * that it lacks or that was replaced; if it is not, a needed one gives CUBBY_BUSY. Only the loss of
 * a shared folder stops a busy box. */
int box_set_folders(box *box, const cubby_value *folders, cubby_wait wait, cubby_error *error);

/* Opens the workspace outside the box. The box writes it: use it only through box/tree. */
int box_workspace_open(box *box, int *fd, cubby_error *error);

/* CUBBY_LIMIT, naming the limit, if the box is short of disk. Ask before writing on its behalf. */
int box_check_room(box *box, cubby_wait wait, cubby_error *error);

/* What its user has not been told yet, such as that its files expired; or NULL. A command's notice
 * gives this by itself, so it is for results that have no command. */
cubby_value *box_news_take(box *box);

/* Lets a box that a soft CPU limit has paused run for a moment, on credit, to handle a signal. */
void box_lend_cpu(box *box);

/* Who owns the boxes' files outside the box. */
void engine_box_user(const engine *engine, uid_t *uid, gid_t *gid);

/* State that another module keeps with a box, made on first use and freed when the last
 * reference to the stopped box goes. Modules are told apart by the address of their kind. */
typedef struct box_part_kind {
    void *(*make)(box *box); /* Must not block or keep a reference to the box. */
    void (*free)(void *part);
} box_part_kind;
void *box_part(box *box, const box_part_kind *kind);

/* For a caller that limits its own boxes, and whose boxes must not lose their processes. Between
 * these two, the box is never stopped for being idle or to make room, and the cap on warm boxes is
 * higher by one. The caller holds a reference throughout. */
void box_reserve(box *box);
void box_unreserve(box *box);

/* `path` as an absolute string. A first part of `~` is the box's home folder, and any other
 * relative path starts at `directory`, or at the workspace if that is NULL. */
cubby_value *box_path_absolute(const char *directory, const char *path);

/* The family name of a font with Chinese that boxes get, or NULL. */
const char *engine_chinese_font(void);

/* Call before starting a process that will open an engine. On cgroups v2 an engine gets hard limits
 * only if no other process is in its group. So this one, if it is alone there, moves aside as an
 * engine would, and the other is born beside it. */
void engine_make_way(void);

#endif
