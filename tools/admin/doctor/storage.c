/* The room on the state folder's disk, and the number of boxes against its limit. */
#include "tools/admin/doctor/storage.h"

#include "box/engine/state.h"
#include "system/database.h"
#include "tools/admin/doctor/finding.h"

#include <fcntl.h>

#define CROWDED_PERCENT 80

/* -1 if they cannot be counted. */
static int64_t boxes_count(const char *state_dir) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" STATE_STORE, state_dir);
    const database_options options = {.busy_timeout_ms = 5000};
    AUTO_DATABASE database *store = NULL;
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    if (database_open_file(cubby_as_string(path, ""), &options, &store, NULL) == 0) {
        database_run_take(store, "SELECT count(*) AS count FROM boxes", NULL, &rows, NULL);
    }
    return cubby_get_int(cubby_at(rows, 0), "count", -1);
}

void storage_examine(const engine_settings *settings, cubby_value *findings) {
    CUBBY_AUTO_CLOSE int state = open(settings->state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (state < 0) {
        return;
    }
    disk_reading disk = disk_read(state, settings->min_free_disk_bytes);
    char room[DISK_TEXT_SIZE];
    disk_describe(&disk, room);
    static const char *const statuses[] = {
        [DISK_AMPLE] = "ok", [DISK_LOW] = "note", [DISK_FULL] = "failed"};
    finding_add_take(findings, "space", statuses[disk.level], cubby_string(room), NULL);

    cubby_error error;
    if (state_check_whole(state, settings->state_dir, &error) < 0) {
        finding_add_take(findings, "boxes", "failed", cubby_string(error.message), NULL);
        return;
    }
    int64_t count = boxes_count(settings->state_dir);
    bool crowded = count * 100 >= settings->max_boxes * CROWDED_PERCENT;
    if (count >= 0) {
        finding_add_take(findings, "boxes", crowded ? "note" : "ok",
                         cubby_string_printf("%s has %lld of at most %lld boxes",
                                             settings->state_dir, (long long)count,
                                             (long long)settings->max_boxes),
                         crowded ? "raise --max-boxes, delete some with `cubby box rm`, or set "
                                   "--retention"
                                 : NULL);
    }
}
