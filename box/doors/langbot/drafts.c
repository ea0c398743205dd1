/* Copies skill drafts from a private workspace to LangBot's folder, and takes them back. */
#include "box/doors/langbot/drafts.h"

#include "box/doors/langbot/listing.h"
#include "box/doors/langbot/roots.h"
#include "box/tree/walk.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <string.h>

enum {
    MAX_DRAFTS = 16,
    MAX_DRAFT_BYTES = 32 << 20,
};

static bool is_copy(int drafts_fd, const char *name) {
    struct stat status;
    return fstatat(drafts_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_mode & S_ISVTX);
}

void drafts_sweep(int host_fd, cubby_wait wait) {
    CUBBY_AUTO_CLOSE int drafts = listing_open(host_fd, DRAFTS_FOLDER);
    CUBBY_AUTO_VALUE cubby_value *names = listing_read(drafts);
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_text(cubby_at(names, i)).data;
        if (is_copy(drafts, name)) {
            tree_remove(drafts, name, wait, NULL);
        }
    }
}

static void withdraw_oldest(int host_fd, cubby_value *copied, size_t kept, cubby_wait wait) {
    CUBBY_AUTO_CLOSE int drafts = listing_open(host_fd, DRAFTS_FOLDER);
    while (cubby_count(copied) > kept) {
        const char *name = cubby_key_at(copied, 0).data;
        tree_remove(drafts, name, wait, NULL);
        cubby_object_remove(copied, name);
    }
}

void drafts_withdraw(int host_fd, cubby_value *copied, cubby_wait wait) {
    withdraw_oldest(host_fd, copied, 0, wait);
}

/* To the folder `inner` in the new folder `name`. */
static int copy_draft(int draft_fd, int host_fd, const char *name, const char *inner,
                      cubby_value *copied, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int drafts = roots_make_folder(host_fd, DRAFTS_FOLDER, 0700);
    CUBBY_AUTO_CLOSE int outer = drafts < 0 ? -1 : roots_make_folder(drafts, name, S_ISVTX | 0700);
    CUBBY_AUTO_CLOSE int copy = outer < 0 ? -1 : roots_make_folder(outer, inner, 0700);
    struct stat status;
    if (copy < 0 || fstat(copy, &status) < 0) {
        return cubby_fail_errno(error, "cannot make its folder");
    }
    tree_target target = {copy, status.st_uid, status.st_gid, MAX_DRAFT_BYTES};
    if (tree_clone(draft_fd, &target, wait, error) < 0) {
        tree_remove(drafts, name, cubby_wait_forever(), NULL);
        return error->code;
    }
    cubby_object_set_take(copied, name, cubby_bool(true));
    return 0;
}

/* Follows `relative`, which it cuts into its parts, from `*folder`. Gives the last part. */
static const char *descend(int *folder, char *relative) {
    const char *last = NULL;
    for (char *part; (part = strsep(&relative, "/"));) {
        if (*part && strcmp(part, ".") != 0) {
            CUBBY_AUTO_CLOSE int parent = *folder;
            *folder = walk_name_is_plain(part) ? listing_open(parent, part) : -1;
            last = part;
        }
    }
    return last;
}

int drafts_show(box *home, int host_fd, const char *path, cubby_value *copied, cubby_wait wait,
                cubby_value **shown, cubby_error *error) {
    CUBBY_AUTO_CLOSE int draft = -1;
    CUBBY_TRY(box_workspace_open(home, &draft, error));
    bool inside = cubby_text_starts_with(cubby_text_of(path), WIRE_WORKSPACE "/");
    CUBBY_AUTO_FREE char *relative = strdup(inside ? path + strlen(WIRE_WORKSPACE) : "");
    const char *name = descend(&draft, relative);
    if (!name || fstatat(draft, "SKILL.md", &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "the path must be a folder in /workspace, reached by no link, that holds "
                          "a SKILL.md: %s",
                          path);
    }
    withdraw_oldest(host_fd, copied, MAX_DRAFTS - 1, wait);
    char secret[33];
    cubby_random_hex(secret, sizeof secret);
    /* A skill that states no name takes its folder's. */
    if (copy_draft(draft, host_fd, secret, name, copied, wait, error) < 0) {
        return cubby_error_prefix(error, "the draft %s cannot be registered", name);
    }
    *shown = cubby_string_printf(WIRE_WORKSPACE "/" DRAFTS_FOLDER "/%s/%s", secret, name);
    return 0;
}
