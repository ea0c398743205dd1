/* What the engine's own files share.
 *
 * One mutex, engine.lock, guards every changing field of the engine, its boxes, sandboxes and
 * processes. It is never held across anything slow. A function whose name ends in _locked wants it
 * held; the others take it. The other mutexes are taken before it. */
#ifndef BOX_ENGINE_INTERNAL_H
#define BOX_ENGINE_INTERNAL_H

#include "box/engine/cgroup.h"
#include "box/engine/etc.h"
#include "box/engine/loop.h"
#include "box/engine/output.h"
#include "box/engine/process.h"
#include "box/engine/sizing.h"
#include "box/engine/state.h"
#include "box/engine/store.h"
#include "box/engine/worker.h"
#include "box/init/census.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define BOX_ID_SIZE 25
#define NOTICE_SIZE sizeof(((process_status *)NULL)->notice)
#define PATIENCE_MS 30000 /* For a box to start, answer or die, however loaded the machine. */
#define WATCH_INTERVAL_MS 100
#define MONITOR_LIFE_MS 1000

typedef enum limit {
    LIMIT_NONE,
    LIMIT_MEMORY,
    LIMIT_TOTAL_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    LIMIT_FILES,
    LIMIT_FREE_DISK,
    LIMIT_CPU,
} limit;

/* What a process may write. */
typedef struct disk_room {
    limit short_by;     /* The disk limit that puts it under a write guard, if any. */
    int64_t file_bytes; /* In one file. */
    int64_t writes;     /* Files that it may open to write, and names that it may make; or -1. */
} disk_room;

/* What starting boxes takes. Made on first use, so that an engine that starts none is cheap. */
typedef struct prerequisites {
    pthread_mutex_t lock;
    bool has_cgroups, ready;
    cgroups cgroups;
    cubby_buffer bubblewrap, filter;
    int init_fd, etc_fd;
    etc_zone zone;
} prerequisites;

struct engine {
    engine_settings settings;
    bool keeps_workspaces; /* No retention is set, and `settings` has 0 for it. */
    account account;
    uid_t own_uid;
    int state_fd, boxes_fd, trash_fd;
    store *store;
    proxy *proxy;
    loop *loop;
    prerequisites prerequisites;
    worker janitor, watchdog, quota;
    cubby_cancel *closing;
    _Atomic disk_level logged_disk_level;
    int64_t disk_killed_at_ms;
    disk_amount last_free; /* The watchdog's. */

    pthread_mutex_t check_lock;
    cubby_error check_failure; /* The last one, and when to look again. */
    int64_t check_due_ms;

    pthread_mutex_t registry_lock; /* Held to find, make or delete a box. */

    pthread_mutex_t lock;
    pthread_cond_t changed;   /* A box changed phase, or lost a sandbox, a process or a hold. */
    void *loaded;             /* Boxes in memory, as a search tree by id. */
    LIST_HEAD(, box) pinned;  /* Those that have mounts. */
    LIST_HEAD(, box) warm;    /* Those that are not stopped. */
    TAILQ_HEAD(, turn) turns; /* Callers that wait for a place among the warm. */
    int64_t box_count, warm_count, running_count, waiting_count;
    bool proven;                                         /* A box has started. */
    bool watching;                                       /* The watchdog is awake. */
    int64_t next_watch_ms;                               /* When its next whole round is due. */
    int64_t has_writers_until_ms, writers_wait_until_ms; /* See writers.c. */
    uint32_t last_request_id;
    uint64_t uses;
    struct {
        int64_t box_starts, failed_starts, evictions, expiries, commands, timeouts, limit_hits;
    } counters;
};

typedef struct cpu_counter {
    int64_t read_ms, counted_ms; /* The last reading, and the one above which more is counted. */
} cpu_counter;

/* One bubblewrap with its init. A warm box has one, and one more for each process with mounts. */
typedef struct sandbox {
    LIST_ENTRY(sandbox) link;
    engine *engine;
    box *box; /* Until it has exited. */
    int references;
    watch exit;       /* A pidfd: the launch's and, once the monitor has gone, the init's. */
    int heir_fd;      /* The init's, while the monitor is being ended; else -1. */
    pid_t launch_pid; /* 0 once the monitor has been seen to, or has ended. */
    int64_t launched_at_ms;
    int control_fd;
    int proc_fd;   /* Its /proc, once it is ready. */
    int keeper_fd; /* An idle keeper, or -1. */
    proxy_gate *gate;
    bool has_zones;           /* As its plan has. */
    char ending[NOTICE_SIZE]; /* Once it is doomed: why. */

    cpu_counter cpu;

    /* The watchdog's, for soft CPU limits and for writers that give way. */
    int64_t cpu_ms, cpu_debt_ms, cpu_read_at_ms;
    int64_t written_bytes, written_at_ms;
    cubby_buffer paused; /* Of pid_t. */
    int looks_paused;
} sandbox;

typedef enum box_phase {
    BOX_STOPPED,
    BOX_STARTING,
    BOX_WARM,
    BOX_STOPPING,
} box_phase;

typedef struct mount_set mount_set;

struct box {
    char id[BOX_ID_SIZE]; /* First, for the search tree. */
    engine *engine;
    int references; /* Being warm is one, and having mounts is one. */
    bool unlisted;  /* The box of engine_check(), which is neither stored nor audited. */
    bool deleted;
    bool without_layer; /* On an image, and this machine gave it no writable layer. */

    pthread_mutex_t change_lock; /* Held to store it, and to open or close its way out. */
    cubby_value *identity;       /* {id, door, tenant, name}; replaced, never changed. */
    cubby_value *spec;           /* Likewise. */
    int64_t created_at_ms, used_at_ms, stopped_at_ms, starts;
    char last_error[NOTICE_SIZE], news[NOTICE_SIZE / 2];
    mount_set *mounts;
    cubby_value *folders;         /* As shared_folders.c keeps them, or NULL. Never changed. */
    cubby_value *started_folders; /* What that was at the start, until it has stopped. */
    LIST_ENTRY(box) pinned_link;
    SLIST_HEAD(, part) parts;

    box_phase phase;
    LIST_ENTRY(box) warm_link;
    box_limits limits; /* As applied at the start; the lifetimes follow the spec. */
    box_size size;
    sandbox *main;
    LIST_HEAD(, sandbox) sandboxes;
    LIST_HEAD(, process) processes; /* Running, or with children left behind. */
    int process_count;
    int holds; /* Calls that need it to stay warm. */
    int busy;  /* Running processes that are not in the background. */
    int64_t idle_since_ms, cpu_lent_until_ms;
    uint64_t last_use;    /* Orders boxes by use, however close in time. */
    cgroup_events events; /* Those already told. */
    int64_t throttled_ms; /* At the watchdog's last look. */

    struct {
        int64_t used_ms, saved_ms; /* Since the box was made. */
        int64_t in_cgroup_ms;      /* The part of that which its present cgroup has shown. */
        int64_t next_look_ms;
        uint64_t seen_use; /* `last_use` and `process_count`, at the last reading. */
        int seen_processes;
    } cpu;

    struct {
        int64_t caught_up_ms; /* When a slow disk would have stored all that the box has written. */
        int64_t paused_ms;    /* Time that it has given way, less time that it has run since. */
        int64_t counted_at_ms, decided_at_ms, used_until_ms;
        bool gives_way;
    } writing;

    struct {
        bool stale;             /* A process has run since it was measured. */
        disk_amount held, free; /* At the last walk. */
        int64_t saved_bytes;
        disk_amount ceiling; /* Zero unless it is short of disk. */
        bool margin_is_due;  /* A process has run with no write guard since that was set. */
        int64_t measured_at_ms, cost_ms;
        /* Walks overlap, so they are numbered: the last begun, the one that gave `held`, and
         * the first that is recent enough to start a process by. */
        uint64_t last_walk, known_walk, needed_walk;
    } disk;
};

/* The end of a stream's last read, since a phrase may be split between two. */
typedef struct output_edge {
    char bytes[40];
    size_t size;
} output_edge;

struct process {
    LIST_ENTRY(process) link;
    engine *engine;
    box *box; /* These two until nothing of it is left in the box. */
    sandbox *sandbox;
    int references; /* Callers'; it is freed when it has none and has left the box. */
    uint32_t id;
    bool background, terminal, file_service, unseen, starts_jobs;
    bool in_use; /* Between process_use_begin() and _end(), which lifts `background`. */
    disk_room room;
    int64_t started_at_ms;
    pid_t keeper_pid;
    bool has_children; /* For a lasting shell, at the watchdog's last look. */
    int slowed_looks;  /* Those at which its box was held back by its CPU limit. */
    int paused_looks;  /* Those at which its box gave way to the others, having written much. */

    /* The kernel does not say whom it killed. Once it has, a process that has been as large as
     * `victim_kib` may be the one. */
    int64_t victim_kib, peak_kib;
    uint64_t denials, misses; /* Its sandbox's, when it started. */
    bool failed_lookup;       /* By what it has printed since then. */
    pthread_cond_t changed;

    watch keeper, timer, streams[2];
    output_edge edges[2];
    output outputs[2];
    int stdin_fd;
    bool writing;

    process_end doom; /* How it is to be reported, once it is being killed. */
    bool doomed;
    bool swept; /* It killed its keeper before that could say that it had started. */
    process_status status;
};

/* engine.c */
void engine_audit_take(box *box, const char *event, cubby_value *details);

/* prerequisites.c. The cgroups do not change once they are returned. */
void prerequisites_init(prerequisites *prerequisites);
void prerequisites_clear(prerequisites *prerequisites);
const cgroups *prerequisites_cgroups(engine *engine);
int prerequisites_prepare(engine *engine, cubby_error *error);

/* box.c */
box *box_new(engine *engine, const cubby_value *record);
box *box_ref_locked(box *box);
cubby_value *box_record_locked(const box *box);
int box_gone(cubby_error *error);
int box_save(box *box, database_sync sync, cubby_error *error);

/* news.c. Adds to what the box's user is told with the next result. It is stored with the box. */
void box_news_add_locked(box *box, const char *text);

/* Moves that to the start of a notice. */
void box_news_give_locked(box *box, char notice[NOTICE_SIZE]);

/* registry.c. For an expiry, `check` runs while nobody can open the box, and either fails or marks
 * it as deleted. */
typedef int removal_check(box *box, const cubby_value *record, cubby_wait wait, cubby_error *error);
int box_remove(box *box, removal_check *check, const cubby_value *record, cubby_wait wait,
               cubby_error *error);

/* box_open(), where a new box gets `id` unless that is NULL. */
int box_open_as(engine *engine, const box_key *key, box_open_mode mode, const cubby_value *spec,
                const char *id, box **opened, cubby_error *error);
void box_unload_locked(box *box);
int key_part_check(const char *part, const char *text, cubby_error *error);

/* mounts.c */
mount_set *mount_set_ref(mount_set *set);
void mount_set_clear(mount_set **slot);
size_t mount_set_copy(const mount_set *set, box_mount *mounts);
int box_folders_keep(box *box, const cubby_value *folders, cubby_error *error);
void box_mounts_drop(box *box); /* Its folders too. */

/* shared_folders.c. The mounts for a start; a folder that is unfit now is logged and left out. */
typedef struct opened_folders {
    cubby_value *list; /* Holds their paths. */
    box_mount mounts[MAX_BOX_FOLDERS + 2];
    size_t count;
} opened_folders;
void opened_folders_fill(box *box, opened_folders *opened);
void opened_folders_clear(opened_folders *opened);

/* folders.c. A box's folders are "workspace", "home", "tmp" and, on an image, these. */
#define LAYER "layer"
#define LAYER_UPPER LAYER "/upper"
#define LAYER_WORK LAYER "/work"

/* Opens a path of folders that belong to the boxes' user, making those that are missing. */
int own_path_open(const engine *engine, int parent_fd, const char *path, int *fd,
                  cubby_error *error);
int box_folder_open(box *box, const char *name, int *fd, cubby_error *error);

/* For a new box, makes them all at once and gives true. They must be synced before they are used.
 * What fails here is tried again, and reported, by box_folder_open(). */
bool box_folders_make(const box *box);
void box_folders_sync(const box *box);

void box_tmp_discard(box *box);
int box_folders_discard(box *box, cubby_error *error);
void trash_empty(engine *engine, cubby_wait wait);

/* lifecycle.c. A hold keeps a box warm, unless it is stopped by name or dies. */
int box_hold(box *box, cubby_wait wait, cubby_error *error);
void box_unhold(box *box);
bool box_is_doomed_locked(const box *box);
bool box_is_idle_locked(const box *box);
void box_touch_locked(box *box);
void box_doom_locked(box *box, const char *reason);
int box_stop_because(box *box, const char *reason, cubby_wait wait, cubby_error *error);

/* Finishes the stop of a doomed box, if nobody else has. */
int box_settle(box *box, cubby_wait wait, cubby_error *error);

/* turns.c. One caller's wait for a place among the warm. */
typedef struct turn {
    TAILQ_ENTRY(turn) link;
    box *box;
    cubby_wait wait;
    int64_t since_ms;
    bool is_queued;
    pthread_cond_t woken;
} turn;

/* 1 if there is a place for it now. At 0, settle `in_the_way` if that is set, and ask again. */
int turn_take_locked(turn *turn, box **in_the_way, cubby_error *error);
void turn_leave_locked(turn *turn);

/* For when a place may have come free, or a box idle. */
void turns_wake_locked(engine *engine);

/* jobs.c */
bool box_has_job_locked(const box *box);
void box_jobs_look_locked(box *box);
void box_jobs_tell_locked(box *box, const char *reason);

/* Part of the janitor's round: stores which boxes have jobs. */
void jobs_mark(engine *engine);

/* For a box that is stopping or starting, and so has none. */
void box_jobs_settle(box *box);

/* References to the warm boxes that `wanted` picks under the lock. */
typedef struct box_list {
    box **boxes;
    size_t count;
} box_list;
#define AUTO_BOX_LIST CUBBY_CLEANUP(box_list_clear)
box_list box_list_warm_locked(engine *engine, bool (*wanted)(const box *box));
void box_list_clear(box_list *list);

/* sandbox.c */
int sandbox_start(box *box, const box_mount *mounts, size_t mount_count, cubby_wait wait,
                  sandbox **started, cubby_error *error);
void sandbox_kill_locked(sandbox *sandbox, const char *reason);

/* For one that has ended by itself. */
void sandbox_note_death_locked(sandbox *sandbox);
#define AUTO_SANDBOX CUBBY_CLEANUP(sandbox_clear)
void sandbox_clear(sandbox **slot);

/* References to a box's sandboxes that are ready and not doomed. */
typedef struct sandbox_list {
    sandbox **sandboxes;
    size_t count;
} sandbox_list;
#define AUTO_SANDBOX_LIST CUBBY_CLEANUP(sandbox_list_clear)
sandbox_list sandbox_list_of(box *box);
void sandbox_list_clear(sandbox_list *list);

/* Sends the init a request with a new socket, and gives the other end. */
int sandbox_ask(sandbox *sandbox, wire_kind kind, const cubby_value *body, int *socket,
                cubby_error *error);

/* Waits for one reply on a socket from a box. */
int reply_await(int socket, cubby_wait wait, wire_message *reply, cubby_error *error);

/* network.c. Makes the ways out of a box's sandboxes match its spec. Wants its change_lock. */
int box_network_apply(box *box, cubby_wait wait, cubby_error *error);

/* How many requests the proxy has refused it, and why the last. `last` may be NULL. */
uint64_t sandbox_denials_locked(const sandbox *sandbox, char last[NOTICE_SIZE]);

/* The same, for requests that it allowed but whose host it could not reach. */
uint64_t sandbox_misses_locked(const sandbox *sandbox, char last[NOTICE_SIZE]);

/* process.c, process_events.c */
process *process_new(engine *engine, const process_spec *spec);
void process_free(process *process);
void process_doom_locked(process *process, process_end end);
bool process_timer_set_locked(process *process, int64_t delay_ms);
bool process_attach(process *process, box *box, sandbox *sandbox, int64_t timeout_ms);

/* process_start.c */
void command_audit(box *box, const process *process, const char *event, cubby_text command);

/* notices.c */
typedef struct setting_name {
    char text[200];
} setting_name;

/* What to raise for more: a flag, the client's own setting, or both. */
setting_name limit_setting(const box *box, limit limit);
void limit_describe(const box *box, limit limit, char notice[NOTICE_SIZE]);
void process_note_limit_locked(process *process, limit limit);
void process_note_room_locked(process *process);
void box_note_limit_locked(box *box, limit limit);

/* The same, for a memory limit that has killed a process. */
void box_note_kill_locked(box *box, limit limit);
bool output_tells_of_lookup(output_edge *edge, cubby_text output);
void process_note_network_locked(process *process, bool failed);
void box_error_set_locked(box *box, const char *message);

/* watchdog.c. Notes the limits that the kernel has enforced since the last look. */
void box_limits_look(box *box, sandbox *sandbox);
void box_lend_cpu_locked(box *box);
void watchdog_wake_locked(engine *engine);
worker_step watchdog_step;

/* writers.c. Boxes that write much give way to this one for a moment, unless it is one of them. */
void writers_note_use_locked(box *box);

/* Counting reads each process's files, which a box at rest is spared most of the time. */
bool writers_count_is_due_locked(const box *box);

/* For the watchdog: adds what a sandbox has written; says whether a box is to be paused now. */
void writers_count(box *box, sandbox *sandbox, const census *all);
bool writers_decide_locked(box *box);

/* cpu.c. Parts of the watchdog's round, and of the janitor's. A warm box's CPU time and size are
 * saved soon after they change, so that a crash loses little of them. */
void cpu_look(engine *engine);
void figures_changed_locked(box *box);
void figures_save(engine *engine);

/* memory.c. Kills until the boxes together use at most `most_bytes`, and returns what they use. */
int64_t memory_enforce(box *const *boxes, size_t count, int64_t most_bytes, limit limit);

/* Far quicker, and never too little: shared pages count once for each sharer. */
int64_t memory_estimate(const sandbox *sandbox, const census *all);

/* quota.c */
disk_reading engine_disk_read(const engine *engine);

/* False if the wait ended first. */
bool box_measure(box *box, cubby_wait wait);

/* The room for a new process. */
disk_room box_disk_check(box *box, cubby_wait wait);

/* Part of the watchdog's round. */
void quota_look(engine *engine, const box_list *active);
worker_step quota_step;

/* monitor.c. Part of the janitor's round. */
worker_step monitors_step;

/* retention.c. Part of the janitor's round. */
worker_step retention_step;

/* What to tell the user of a new box with this key, or NULL. */
const char *retention_news_take(engine *engine, const box_key *key);

/* state.c. Locks the state folder and opens its parts, unless one of them is lost. */
int state_take(engine *engine, cubby_error *error);

/* janitor.c */
void janitor_expect(engine *engine, int64_t lifetime_ms);
worker_step janitor_step;

#endif
