/* Each finding comes from trying the thing, not from guessing at it. */
#include "tools/admin/doctor/checkup.h"

#include "box/engine/engine.h"
#include "box/tree/tree.h"
#include "tools/admin/doctor/finding.h"
#include "tools/admin/doctor/software.h"
#include "tools/admin/doctor/storage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PATIENCE_MS 60000
#define TEMPORARY "/tmp"

#define DELEGATION_ADVICE                                                                   \
    "give Cubby a cgroup of its own: `Delegate=yes` in its systemd unit, or start it with " \
    "`systemd-run --user --scope -p Delegate=yes cubby ...` (as root, leave out --user)"

static void limits_examine(engine *engine, const engine_settings *settings, cubby_value *findings) {
    const struct {
        const char *name;
        int64_t number;
        const char *unit, *when_soft;
    } limits[] = {
        {"memory", settings->memory_bytes >> 20, " MiB", "a watchdog kills the largest process"},
        {"processes", settings->max_processes, "", "an rlimit refuses more"},
        {"cpu", settings->cpu_percent, "% of a core", "a watchdog pauses the box"},
        {"disk", settings->disk_bytes >> 20, " MiB", "a watchdog ends what writes past it"},
    };
    CUBBY_AUTO_VALUE cubby_value *status = engine_status(engine);
    for (size_t i = 0; i < CUBBY_COUNT(limits); i++) {
        const char *kind = cubby_get_string(cubby_get(status, "limits"), limits[i].name, "");
        bool hard = strcmp(kind, "hard") == 0;
        finding_add_take(findings, limits[i].name, "ok",
                         cubby_string_printf("%s, %lld%s a box: %s", kind,
                                             (long long)limits[i].number, limits[i].unit,
                                             hard ? "by cgroup" : limits[i].when_soft),
                         NULL);
    }
    const char *obstacle = cubby_get_string(status, "soft_because", NULL);
    if (obstacle) {
        finding_add_take(findings, "cgroups", "note", cubby_string(obstacle),
                         settings->soft_limits ? NULL : DELEGATION_ADVICE);
    }
}

static int engine_examine(const engine_settings *settings, cubby_value *findings,
                          cubby_error *error) {
    engine *engine = NULL;
    CUBBY_TRY(engine_open(settings, &engine, error));
    box *box = NULL;
    cubby_error failure;
    bool isolated = box_open(engine, &(box_key){"doctor", "", "trial"}, BOX_CREATE, NULL, &box,
                             &failure) == 0 &&
                    box_start(box, cubby_wait_for(PATIENCE_MS), &failure) == 0;
    if (isolated) {
        uid_t uid;
        gid_t gid;
        engine_box_user(engine, &uid, &gid);
        finding_add_take(findings, "isolation", "ok",
                         cubby_string_printf("a box starts, as uid %u, with its own namespaces, no "
                                             "capabilities and a seccomp filter",
                                             uid),
                         NULL);
        limits_examine(engine, settings, findings);
        software_examine(box, findings);
    } else {
        finding_add_take(findings, "isolation", "failed", cubby_string(failure.message), NULL);
    }
    box_release(box);
    engine_close(engine);
    return 0;
}

int checkup_run(const engine_settings *settings, cubby_value **findings, cubby_error *error) {
    char folder[] = TEMPORARY "/cubby-doctor-XXXXXX";
    if (!mkdtemp(folder)) {
        return cubby_fail_errno(error, "cannot make a folder in " TEMPORARY);
    }
    chmod(folder, 0711); /* In a container, the box's user goes through it. */
    engine_settings trial = *settings;
    trial.state_dir = folder;
    trial.min_free_disk_bytes = 0;
    CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
    int code = engine_examine(&trial, found, error);
    CUBBY_AUTO_CLOSE int parent = open(TEMPORARY, O_PATH | O_CLOEXEC);
    tree_remove(parent, folder + sizeof TEMPORARY, cubby_wait_forever(), NULL);
    CUBBY_TRY(code);
    storage_examine(settings, found);
    *findings = CUBBY_MOVE(found);
    return 0;
}
