/* The engine's settings as flags. */
#include "tools/cli/flags/engine.h"

#include <pwd.h>
#include <stdio.h>

#define AT(member) offsetof(engine_settings, member)

const flag engine_state_flags[] = {
    {"state", FLAG_STRING, AT(state_dir), "DIR", "Where boxes and other lasting state are kept"},
    {NULL},
};

const flag engine_box_flags[] = {
    {"box-user", FLAG_STRING, AT(box_user), "USER",
     "When run as root, the account or uid that boxes run as; else an unused uid"},
    {"box-memory", FLAG_SIZE, AT(memory_bytes), "SIZE", "Memory for each box"},
    {"box-processes", FLAG_NUMBER, AT(max_processes), "N", "Processes and threads in each box"},
    {"box-cpu", FLAG_NUMBER, AT(cpu_percent), "PERCENT", "CPU for each box; 100 is one core"},
    {"box-disk", FLAG_SIZE, AT(disk_bytes), "SIZE", "Disk space for each box"},
    {"box-files", FLAG_NUMBER, AT(max_files), "N", "Files, folders and links in each box"},
    {"idle-stop", FLAG_DURATION, AT(idle_stop_ms), "TIME",
     "Stop a box that is idle this long, keeping its files; 0 is never"},
    {"retention", FLAG_DURATION, AT(retention_ms), "TIME",
     "Delete a box that has been stopped this long; without this, workspaces are kept"},
    {"max-boxes", FLAG_NUMBER, AT(max_boxes), "N", "Boxes on disk"},
    {"max-warm-boxes", FLAG_NUMBER, AT(max_warm_boxes), "N", "Boxes running at once"},
    {"total-memory", FLAG_SIZE, AT(total_memory_bytes), "SIZE", "Memory for all boxes together"},
    {"min-free-disk", FLAG_SIZE, AT(min_free_disk_bytes), "SIZE",
     "Disk space that large boxes must leave free; small ones may use half of it"},
    {"max-file-size", FLAG_SIZE, AT(max_file_bytes), "SIZE",
     "The largest file that a chat may send to a box, or get from one"},
    {"soft-limits", FLAG_SWITCH, AT(soft_limits), NULL, "Use no cgroups, only the watchdog"},
    {NULL},
};

const flag engine_proxy_flags[] = {
    {"allow-private", FLAG_LIST, AT(proxy.allow_private), "PATTERN",
     "A host, address or CIDR that boxes may reach though it is not public"},
    {"allow-port", FLAG_LIST, AT(proxy.ports), "PORT",
     "A port that boxes may reach, beside 80 and 443"},
    {"upstream-proxy", FLAG_STRING, AT(proxy.upstream), "URL",
     "An HTTP proxy that the boxes' traffic goes through"},
    {"extra-roots", FLAG_STRING, AT(proxy.extra_roots), "FILE",
     "TLS roots to trust beside the system's, in PEM"},
    {"pip-mirror", FLAG_STRING, AT(proxy.pip_mirror), "URL", "The package index for pip"},
    {"npm-mirror", FLAG_STRING, AT(proxy.npm_mirror), "URL", "The registry for npm"},
    {NULL},
};

void user_folder_path(char path[PATH_MAX], const char *variable, const char *usual,
                      const char *name) {
    const char *base = getenv(variable);
    if (base && base[0] == '/') {
        snprintf(path, PATH_MAX, "%s/%s", base, name);
        return;
    }
    const char *home = getenv("HOME");
    if (!home || !home[0]) {
        const struct passwd *account = getpwuid(geteuid());
        home = account ? account->pw_dir : ".";
    }
    snprintf(path, PATH_MAX, "%s/%s/%s", home, usual, name);
}

engine_settings engine_flags_default(void) {
    static char path[PATH_MAX];
    user_folder_path(path, "XDG_STATE_HOME", ".local/state", "cubby");
    engine_settings settings = engine_settings_default();
    settings.state_dir = path;
    return settings;
}
