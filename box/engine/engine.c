/* Opening, closing and reporting on the engine as a whole. */
#include "box/engine/internal.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#define CHECK_AGAIN_MS 5000
#define TIDY_DELAY_MS 200 /* So that a short-lived engine's first command has the machine. */

static void ephemeral_boxes_remove(engine *engine) {
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    store_select_ephemeral(engine->store, &records, NULL);
    for (size_t i = 0; i < cubby_count(records); i++) {
        AUTO_BOX box *box = NULL;
        if (box_open_id(engine, cubby_get_text(cubby_at(records, i), "id").data, &box, NULL) == 0) {
            box_delete(box, cubby_wait_forever(), NULL);
        }
    }
}

/* A warm box takes four descriptors, and a write to a dead command must not end this process. */
static void process_prepare(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
}

static int engine_prepare(engine *engine, cubby_error *error) {
    if (!engine->closing) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(engine_settings_check(&engine->settings, error));
    engine->keeps_workspaces = engine->settings.retention_ms == RETENTION_UNSET;
    engine->settings.retention_ms = MAX(engine->settings.retention_ms, 0);
    process_prepare();
    CUBBY_TRY(state_take(engine, error));
    CUBBY_TRY(account_choose(&engine->settings, engine->boxes_fd, &engine->account, error));
    CUBBY_TRY(proxy_new(&engine->settings.proxy, engine->state_fd, &engine->proxy, error));
    return loop_open(&engine->loop, error);
}

static void engine_free(engine *engine) {
    loop_close(engine->loop);
    if (engine->proxy) {
        proxy_free(engine->proxy);
    }
    prerequisites_clear(&engine->prerequisites);
    store_close(engine->store);
    cubby_cancel_free(engine->closing);
    cubby_fd_clear(&engine->trash_fd);
    cubby_fd_clear(&engine->boxes_fd);
    cubby_fd_clear(&engine->state_fd);
    free(engine);
}

int engine_open(const engine_settings *settings, engine **opened, cubby_error *error) {
    engine *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (engine){.settings = *settings,
                     .own_uid = geteuid(),
                     .state_fd = -1,
                     .boxes_fd = -1,
                     .trash_fd = -1,
                     .closing = cubby_cancel_new(NULL),
                     .check_lock = PTHREAD_MUTEX_INITIALIZER,
                     .registry_lock = PTHREAD_MUTEX_INITIALIZER,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&made->turns);
    prerequisites_init(&made->prerequisites);
    worker_init(&made->janitor, "cubby-janitor", janitor_step, made);
    worker_init(&made->watchdog, "cubby-watchdog", watchdog_step, made);
    worker_init(&made->quota, "cubby-quota", quota_step, made);
    int code = engine_prepare(made, error);
    if (code < 0) {
        engine_free(made);
        return code;
    }
    if (made->box_count > 0) {
        ephemeral_boxes_remove(made);
    }
    worker_wake(&made->janitor, cubby_now_ms() + TIDY_DELAY_MS);
    *opened = made;
    return 0;
}

/* All are killed first, so that they die side by side. */
static void boxes_stop(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list warm = box_list_warm_locked(engine, NULL);
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < warm.count; i++) {
        box_cpu_ms(warm.boxes[i]);
    }
    pthread_mutex_lock(&engine->lock);
    for (size_t i = 0; i < warm.count; i++) {
        box_doom_locked(warm.boxes[i], "the service stopped");
    }
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < warm.count; i++) {
        box_settle(warm.boxes[i], cubby_wait_forever(), NULL);
    }
}

void engine_close(engine *engine) {
    if (!engine) {
        return;
    }
    cubby_cancel_set(engine->closing);
    worker_close(&engine->janitor);
    worker_close(&engine->watchdog);
    worker_close(&engine->quota);
    boxes_stop(engine);
    ephemeral_boxes_remove(engine);
    while (!LIST_EMPTY(&engine->pinned)) {
        box_mounts_drop(LIST_FIRST(&engine->pinned));
    }
    trash_empty(engine, cubby_wait_for(1000));
    engine_free(engine);
}

int engine_state_fd(const engine *engine) {
    return engine->state_fd;
}

int64_t engine_max_file_bytes(const engine *engine) {
    return engine->settings.max_file_bytes;
}

void engine_box_user(const engine *engine, uid_t *uid, gid_t *gid) {
    *uid = engine->account.uid;
    *gid = engine->account.gid;
}

static int trial_start(engine *engine, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *record =
        CUBBY_OBJECT_OF({"id", cubby_string("trial")}, {"spec", cubby_object()});
    AUTO_BOX box *trial = box_new(engine, record);
    if (!trial) {
        return cubby_fail_memory(error);
    }
    trial->unlisted = true;
    int code = box_start(trial, wait, error);
    box_stop(trial, cubby_wait_for(PATIENCE_MS), NULL);
    box_folders_discard(trial, NULL);
    return code;
}

static bool is_proven(engine *engine) {
    CUBBY_LOCK(&engine->lock);
    return engine->proven;
}

int engine_check(engine *engine, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&engine->check_lock);
    if (is_proven(engine)) {
        return 0;
    }
    if (cubby_now_ms() >= engine->check_due_ms) {
        int code = trial_start(engine, wait, &engine->check_failure);
        if (code == 0 || is_proven(engine)) {
            return 0;
        }
        engine->check_due_ms = code == CUBBY_UNAVAILABLE ? cubby_now_ms() + CHECK_AGAIN_MS : 0;
    }
    return cubby_fail(error, engine->check_failure.code, "%s", engine->check_failure.message);
}

static cubby_value *hardness(const cgroups *cgroups, controller controller) {
    return cubby_string(cgroups_have(cgroups, controller) ? "hard" : "soft");
}

cubby_value *engine_status(engine *engine) {
    const cgroups *cgroups = prerequisites_cgroups(engine);
    disk_reading disk = engine_disk_read(engine);
    CUBBY_LOCK(&engine->lock);
    return CUBBY_OBJECT_OF(
        {"boxes", cubby_int(engine->box_count)}, {"warm", cubby_int(engine->warm_count)},
        {"max_boxes", cubby_int(engine->settings.max_boxes)},
        {"max_warm", cubby_int(engine->settings.max_warm_boxes)},
        {"waiting", cubby_int(engine->waiting_count)},
        {"processes", cubby_int(engine->running_count)},
        {"disk_free_bytes", cubby_int(disk.free.of[DISK_BYTES])},
        {"disk_free_inodes", cubby_int(disk.free.of[DISK_ENTRIES])},
        {"disk_level", cubby_int(disk.level)},
        {"limits",
         CUBBY_OBJECT_OF({"memory", hardness(cgroups, CONTROLLER_MEMORY)},
                         {"processes", hardness(cgroups, CONTROLLER_PIDS)},
                         {"cpu", hardness(cgroups, CONTROLLER_CPU)}, {"disk", cubby_string("soft")},
                         {"output", cubby_string("hard")})},
        {"soft_because", cgroups->obstacle[0] ? cubby_string(cgroups->obstacle) : NULL},
        {"counters", CUBBY_OBJECT_OF({"box_starts", cubby_int(engine->counters.box_starts)},
                                     {"failed_starts", cubby_int(engine->counters.failed_starts)},
                                     {"evictions", cubby_int(engine->counters.evictions)},
                                     {"expiries", cubby_int(engine->counters.expiries)},
                                     {"commands", cubby_int(engine->counters.commands)},
                                     {"timeouts", cubby_int(engine->counters.timeouts)},
                                     {"limit_hits", cubby_int(engine->counters.limit_hits)})});
}

proxy *engine_proxy(const engine *engine) {
    return engine->proxy;
}

void engine_audit_take(box *box, const char *event, cubby_value *details) {
    CUBBY_AUTO_VALUE cubby_value *owned = details;
    engine *engine = box->engine;
    if (!engine->settings.audit || box->unlisted) {
        return;
    }
    pthread_mutex_lock(&engine->lock);
    CUBBY_AUTO_VALUE cubby_value *record =
        CUBBY_OBJECT_OF({"event", cubby_string(event)}, {"box", cubby_value_ref(box->identity)});
    pthread_mutex_unlock(&engine->lock);
    cubby_object_merge(record, owned);
    engine->settings.audit(engine->settings.audit_user, record);
}
