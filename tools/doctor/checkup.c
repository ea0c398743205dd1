/* Each finding comes from trying the thing, not from guessing at it. */
#include "tools/doctor/checkup.h"

#include "box/engine/etc.h"
#include "box/engine/process.h"
#include "box/tree/tree.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define PATIENCE_MS 60000
#define TEMPORARY "/tmp"

#define INSTALL_COMMAND                                                                          \
    "sudo apt-get install --no-install-recommends python3 python3-pip python3-venv "             \
    "python3-pandas python3-openpyxl python3-matplotlib fonts-wqy-microhei nodejs npm git curl " \
    "ca-certificates tzdata"

#define DELEGATION_ADVICE                                                                   \
    "give Cubby a cgroup of its own: `Delegate=yes` in its systemd unit, or start it with " \
    "`systemd-run --user --scope -p Delegate=yes cubby ...` (as root, leave out --user)"

#define HAS_MODULE(name) \
    "python3 -c 'import importlib.util as u; exit(not u.find_spec(\"" name "\"))'"

static const char *const software[][2] = {
    {"Python", "command -v python3"},
    {"pip", HAS_MODULE("pip")},
    {"pandas", HAS_MODULE("pandas")},
    {"openpyxl", HAS_MODULE("openpyxl")},
    {"matplotlib", HAS_MODULE("matplotlib")},
    {"Node", "command -v node"},
    {"npm", "command -v npm"},
    {"git", "command -v git"},
    {"curl", "command -v curl"},
    {"TLS roots", "test -n \"$(ls /etc/ssl/certs)\""},
    {"time zones", "test -e /usr/share/zoneinfo/UTC"},
};

/* Tools that are offered only where boxes have their program: name, test, packages. */
static const char *const optional_tools[][3] = {
    {"python", "test -x \"$(command -v ipython3)\" && " HAS_MODULE("matplotlib_inline"),
     "ipython3 python3-matplotlib-inline"},
    {"browser", "test -x \"$(command -v chromium-headless-shell)\"", "chromium-headless-shell"},
};

static void finding_add_take(cubby_value *findings, const char *name, const char *status,
                             cubby_value *detail, const char *fix) {
    cubby_array_push_take(
        findings, CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"status", cubby_string(status)},
                                  {"detail", detail}, {"fix", cubby_string(fix)}));
}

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

static bool succeeds(box *box, const char *script) {
    AUTO_PROCESS process *process = NULL;
    cubby_wait wait = cubby_wait_for(PATIENCE_MS);
    process_spec spec = {.script = cubby_text_of(script)};
    return process_start(box, &spec, wait, &process, NULL) == 0 &&
           process_wait(process, wait, NULL) == 0 && process_inspect(process).exit_code == 0;
}

static void name_add(cubby_buffer *names, const char *name) {
    cubby_buffer_printf(names, "%s%s", names->size ? ", " : "", name);
}

static void software_examine(box *box, cubby_value *findings) {
    CUBBY_AUTO_BUFFER cubby_buffer present = cubby_buffer_init(1024);
    CUBBY_AUTO_BUFFER cubby_buffer missing = cubby_buffer_init(1024);
    for (size_t i = 0; i < CUBBY_COUNT(software); i++) {
        name_add(succeeds(box, software[i][1]) ? &present : &missing, software[i][0]);
    }
    name_add(etc_chinese_font() ? &present : &missing, "Chinese fonts");
    if (present.size > 0) {
        finding_add_take(findings, "software", "ok",
                         cubby_string_printf("boxes have %s", present.data), NULL);
    }
    if (missing.size > 0) {
        finding_add_take(findings, "software", "note",
                         cubby_string_printf("boxes lack %s", missing.data), INSTALL_COMMAND);
    }
}

static void tools_examine(box *box, cubby_value *findings) {
    for (size_t i = 0; i < CUBBY_COUNT(optional_tools); i++) {
        const char *const *tool = optional_tools[i];
        if (!succeeds(box, tool[1])) {
            CUBBY_AUTO_VALUE cubby_value *fix =
                cubby_string_printf("sudo apt-get install --no-install-recommends %s", tool[2]);
            finding_add_take(findings, tool[0], "note",
                             cubby_string_printf("boxes lack what the %s tool needs", tool[0]),
                             cubby_as_text(fix).data);
        }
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
        tools_examine(box, findings);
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
    *findings = CUBBY_MOVE(found);
    return 0;
}
