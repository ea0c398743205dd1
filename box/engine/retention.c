/* Deletes stopped boxes for their age. Unless somebody has set a retention, that is only the spare
 * ones: those that hold nothing of a user's, or that say that nobody will come back to them. */
#include "box/engine/internal.h"
#include "box/tree/tree.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define SPARE_RETENTION_MS ((int64_t)30 * 24 * 3600 * 1000)
#define LONGEST_SLEEP_MS ((int64_t)3600 * 1000)
#define RETRY_MS 60000
#define EXPIRY_MARK "home/.cubby-expires"

static const char expiry_news[] = "this box was not used for so long that it was deleted with its "
                                  "files (--retention), and this is a new, empty one";

/* When in doubt, it does. */
static bool holds_users_files(const box *box, cubby_wait wait) {
    CUBBY_AUTO_CLOSE int folder =
        openat(box->engine->boxes_fd, box->id, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        return errno != ENOENT;
    }
    struct stat mark;
    return fstatat(folder, EXPIRY_MARK, &mark, AT_SYMLINK_NOFOLLOW) < 0 &&
           !tree_has_only_folders(folder, wait);
}

/* Hosts set the time zone unasked. */
static bool holds_variables(const cubby_value *spec) {
    const cubby_value *variables = cubby_get(spec, "env");
    return cubby_count(variables) > (cubby_get(variables, "TZ") ? 1 : 0);
}

/* Whether the box is as its `record` was, and if so whether it has something to lose. */
static int expiry_check(box *box, const cubby_value *record, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    const cubby_value *spec = cubby_get(record, "spec");
    bool is_usual = !cubby_get(spec, "retention_ms");
    bool sparing = is_usual && engine->keeps_workspaces;
    bool has_files = is_usual && holds_users_files(box, wait);
    pthread_mutex_lock(&engine->lock);
    CUBBY_AUTO_VALUE cubby_value *identity = cubby_value_ref(box->identity);
    bool is_held = box->references > 1; /* By one who may be putting files in it. */
    bool is_unchanged = box->phase == BOX_STOPPED && cubby_value_equals(box->spec, spec) &&
                        box->stopped_at_ms == cubby_get_int(record, "stopped_at_ms", 0);
    bool keeps = sparing && (has_files || is_held || holds_variables(spec));
    box->deleted = is_unchanged && !keeps;
    pthread_mutex_unlock(&engine->lock);
    if (keeps) {
        CUBBY_TRY(store_keep(engine->store, record, error));
        return cubby_fail(error, CUBBY_EXISTS, "the box is kept");
    }
    if (!is_unchanged) {
        return cubby_fail(error, CUBBY_BUSY, "the box is in use");
    }
    if (has_files) {
        store_expiry_add(engine->store, identity);
    }
    return 0;
}

/* Whether the store no longer lists it as due. */
static bool box_expire(engine *engine, const cubby_value *record, cubby_wait wait) {
    const char *id = cubby_get_string(record, "id", "");
    AUTO_BOX box *box = NULL;
    cubby_error error;
    int code = box_open_id(engine, id, &box, &error);
    if (code == 0) {
        code = box_remove(box, expiry_check, record, wait, &error);
    }
    bool settled = code == 0 || code == CUBBY_EXISTS || code == CUBBY_NOT_FOUND;
    if (!settled && code != CUBBY_BUSY) {
        cubby_log(CUBBY_LOG_WARNING, "cannot delete the expired box %s: %s", id, error.message);
    }
    return settled;
}

const char *retention_news_take(engine *engine, const box_key *key) {
    return store_expiry_take(engine->store, key) ? expiry_news : NULL;
}

int64_t retention_step(engine *engine) {
    cubby_wait wait = {CUBBY_NEVER, engine->closing};
    store_clock_save(engine->store);
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    store_select_expiring(engine->store,
                          engine->keeps_workspaces ? SPARE_RETENTION_MS
                                                   : engine->settings.retention_ms,
                          engine->keeps_workspaces, &records, NULL);
    int64_t delay_ms = LONGEST_SLEEP_MS;
    for (size_t i = 0; i < cubby_count(records) && !cubby_cancel_is_set(wait.cancel); i++) {
        const cubby_value *record = cubby_at(records, i);
        int64_t left_ms = cubby_get_int(record, "left_ms", 0);
        if (left_ms <= 0) {
            left_ms = box_expire(engine, record, wait) ? 0 : RETRY_MS;
        }
        delay_ms = MIN(delay_ms, left_ms);
    }
    return cubby_now_ms() + delay_ms;
}
