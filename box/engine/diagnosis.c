/* Bubblewrap says much the same whatever forbids a namespace, so the machine is asked as well. */
#include "box/engine/diagnosis.h"

#include "box/init/census.h"

#include <fcntl.h>
#include <string.h>

#define PROFILES "share/cubby/deploy/profiles"

static bool file_has(const char *path, const char *text, bool whole) {
    char found[512];
    return kernel_file_read(AT_FDCWD, path, found, sizeof found) &&
           (whole ? strcmp(found, text) == 0 : strstr(found, text) != NULL);
}

machine_facts machine_facts_read(void) {
    return (machine_facts){
        .no_user_namespaces = file_has("/proc/sys/user/max_user_namespaces", "0\n", true),
        .privileged_only = file_has("/proc/sys/kernel/unprivileged_userns_clone", "0\n", true),
        .apparmor_restricts =
            file_has("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", true),
        .apparmor_confines = file_has("/proc/self/attr/current", "(enforce)", false),
        .seccomp_filters = kernel_file_number(AT_FDCWD, "/proc/self/status", "Seccomp:") == 2,
    };
}

static const char *advice_for(const machine_facts *facts, const char *complaint) {
    bool about_namespace = strstr(complaint, "namespace");
    bool about_setup = about_namespace || strstr(complaint, "uid map") ||
                       strstr(complaint, "loopback") || strstr(complaint, "slave") ||
                       strstr(complaint, "mount tmpfs") || strstr(complaint, "pivot_root");
    if (strstr(complaint, "Unknown option")) {
        return "This bubblewrap is too old: install 0.10 or later, or Debian 12's.";
    }
    if (strstr(complaint, "root cannot mount")) {
        return "Root may not mount here: drop CAP_SYS_ADMIN, or run Cubby as an ordinary user.";
    }
    if (about_namespace && facts->no_user_namespaces) {
        return "User namespaces are off: sudo sysctl -w user.max_user_namespaces=15000";
    }
    if (about_namespace && facts->privileged_only) {
        return "User namespaces are off for ordinary users: "
               "sudo sysctl -w kernel.unprivileged_userns_clone=1";
    }
    if (strstr(complaint, "ENOSPC")) {
        return "The kernel's limit on namespaces is reached: raise the user.max_*_namespaces "
               "sysctls, or lower --max-warm-boxes.";
    }
    if (about_namespace && facts->seccomp_filters) {
        return "A seccomp filter on this process forbids new namespaces: give a container Cubby's "
               "seccomp.json (in " PROFILES "); in systemd, drop RestrictNamespaces= and "
               "SystemCallFilter=.";
    }
    if (about_setup && facts->apparmor_confines) {
        return "This process's AppArmor profile forbids it: load cubby-container.apparmor "
               "(in " PROFILES ") on the host, and add --security-opt apparmor=cubby-container.";
    }
    if (about_setup && facts->apparmor_restricts) {
        return "AppArmor restricts user namespaces (kernel.apparmor_restrict_unprivileged_userns), "
               "as on Ubuntu 24.04: copy cubby-host.apparmor (in " PROFILES ") to "
               "/etc/apparmor.d/cubby, see that it names this program's path, and run: "
               "sudo apparmor_parser -r /etc/apparmor.d/cubby";
    }
    if (strstr(complaint, "mount proc")) {
        return "Parts of /proc are covered here: in Docker, add "
               "--security-opt systempaths=unconfined; in Kubernetes, procMount: Unmasked; "
               "in systemd, drop ProtectKernelTunables=, "
               "ProtectKernelLogs= and ProtectHostname=.";
    }
    if (strstr(complaint, "Permission denied")) {
        return "The box's user must be able to enter each mounted folder, and to make its mount "
               "point. Under a root with no CAP_SYS_ADMIN, that goes for the state folder and all "
               "folders above too: chmod o+x them.";
    }
    return "Nothing was run.";
}

int diagnose(const machine_facts *facts, const char *complaint, cubby_error *error) {
    cubby_text said = cubby_text_head_bytes(cubby_text_trim(cubby_text_of(complaint)), 400);
    if (said.size == 0) {
        said = cubby_text_of("bubblewrap ended without a word");
    }
    return cubby_fail(error, CUBBY_UNAVAILABLE, "cannot isolate a box (%.*s). %s", (int)said.size,
                      said.data, advice_for(facts, complaint));
}
