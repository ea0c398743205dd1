/* The folder of boxes records the choice, so that it survives new accounts on the machine. */
#include "box/engine/state.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

/* Above what useradd gives out, below systemd's dynamic users, and mapped in any container. */
#define FIRST_UNUSED_ID 61100
#define LAST_UNUSED_ID 61183
#define NOBODY 65534

static int account_named(const char *name, account *found, cubby_error *error) {
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    const struct passwd *entry = getpwnam(name);
    if (entry) {
        *found = (account){entry->pw_uid, entry->pw_gid};
    } else if (end != name && *end == '\0' && number < INT32_MAX) {
        *found = (account){(uid_t)number, (gid_t)number};
    } else {
        return cubby_fail(error, CUBBY_INVALID, "--box-user: there is no account \"%s\"", name);
    }
    if (found->uid == 0 || found->gid == 0 || found->uid == NOBODY) {
        return cubby_fail(error, CUBBY_INVALID,
                          "--box-user: boxes need an account of their own, not root or nobody");
    }
    return 0;
}

static int account_unused(account *found, cubby_error *error) {
    for (unsigned id = FIRST_UNUSED_ID; id <= LAST_UNUSED_ID; id++) {
        if (!getpwuid(id) && !getgrgid(id)) {
            *found = (account){id, id};
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_UNAVAILABLE, "no uid is free for boxes; set --box-user");
}

int account_choose(const engine_settings *settings, int boxes_fd, account *chosen,
                   cubby_error *error) {
    struct stat folder;
    if (fstat(boxes_fd, &folder) < 0) {
        return cubby_fail_errno(error, "cannot read %s/boxes", settings->state_dir);
    }
    bool is_root = geteuid() == 0;
    *chosen = is_root ? (account){folder.st_uid, folder.st_gid} : (account){geteuid(), getegid()};
    if (settings->box_user) {
        CUBBY_TRY(account_named(settings->box_user, chosen, error));
    } else if (chosen->uid == 0) {
        CUBBY_TRY(account_unused(chosen, error));
    }
    if (!is_root && chosen->uid != geteuid()) {
        return cubby_fail(error, CUBBY_INVALID, "--box-user: only root can run boxes as another");
    }
    if (is_root && folder.st_uid == 0) {
        return fchown(boxes_fd, chosen->uid, chosen->gid) == 0
                   ? 0
                   : cubby_fail_errno(error, "cannot give %s/boxes to uid %u; set --box-user",
                                      settings->state_dir, chosen->uid);
    }
    if (folder.st_uid != chosen->uid) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the boxes in %s belong to uid %u, not %u; hand them over with: "
                          "sudo chown -hR %u:%u %s/boxes",
                          settings->state_dir, folder.st_uid, chosen->uid, chosen->uid, chosen->gid,
                          settings->state_dir);
    }
    return 0;
}
