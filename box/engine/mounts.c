/* The mounts that a door has set on a box. They keep it in memory, since they are not stored. */
#include "box/engine/internal.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

/* Never changed, so that a start can use one while it is being replaced. */
struct mount_set {
    atomic_int references;
    size_t count;
    box_mount mounts[];
};

mount_set *mount_set_ref(mount_set *set) {
    if (set) {
        set->references++;
    }
    return set;
}

void mount_set_clear(mount_set **slot) {
    mount_set *set = CUBBY_MOVE(*slot);
    if (set && --set->references == 0) {
        for (size_t i = 0; i < set->count; i++) {
            cubby_fd_clear(&set->mounts[i].fd);
            free((char *)set->mounts[i].path);
        }
        free(set);
    }
}

size_t mount_set_copy(const mount_set *set, box_mount *mounts) {
    if (!set) {
        return 0;
    }
    memcpy(mounts, set->mounts, set->count * sizeof *mounts);
    return set->count;
}

static int mount_set_fill(mount_set *set, const box_mount *mounts, size_t count,
                          cubby_error *error) {
    for (size_t i = 0; i < count; i++) {
        box_mount *copy = &set->mounts[set->count++];
        *copy = (box_mount){-1, strdup(mounts[i].path), mounts[i].writable};
        if (mounts[i].fd >= 0) {
            copy->fd = fcntl(mounts[i].fd, F_DUPFD_CLOEXEC, 0);
        }
        if (!copy->path || (mounts[i].fd >= 0 && copy->fd < 0)) {
            return cubby_fail_errno(error, "cannot keep the mount at %s", mounts[i].path);
        }
    }
    return 0;
}

/* Call after a change. Gives the reference that the box has lost, to be dropped without the lock.
 */
static box *pin_update_locked(box *box, bool was_pinned) {
    bool is_pinned = box->mounts || box->folders;
    if (is_pinned && !was_pinned) {
        LIST_INSERT_HEAD(&box->engine->pinned, box, pinned_link);
        box_ref_locked(box);
    } else if (was_pinned && !is_pinned) {
        LIST_REMOVE(box, pinned_link);
        return box;
    }
    return NULL;
}

/* Swaps the box's set with `*set`. False if the box is deleted and `*set` is not NULL. */
static bool mounts_swap(box *box, mount_set **set) {
    AUTO_BOX struct box *unpinned = NULL;
    CUBBY_LOCK(&box->engine->lock);
    if (*set && box->deleted) {
        return false;
    }
    mount_set *before = box->mounts;
    box->mounts = *set;
    *set = before;
    unpinned = pin_update_locked(box, before || box->folders);
    return true;
}

int box_set_mounts(box *box, const box_mount *mounts, size_t count, cubby_error *error) {
    CUBBY_TRY(mounts_check(mounts, count, error));
    CUBBY_CLEANUP(mount_set_clear) mount_set *set = NULL;
    if (count > 0) {
        set = calloc(1, sizeof *set + count * sizeof *mounts);
        if (!set) {
            return cubby_fail_memory(error);
        }
        set->references = 1;
        CUBBY_TRY(mount_set_fill(set, mounts, count, error));
    }
    return mounts_swap(box, &set) ? 0 : box_gone(error);
}

int box_folders_keep(box *box, const cubby_value *folders, cubby_error *error) {
    AUTO_BOX struct box *unpinned = NULL;
    CUBBY_LOCK(&box->engine->lock);
    if (folders && box->deleted) {
        return box_gone(error);
    }
    CUBBY_AUTO_VALUE cubby_value *before = box->folders;
    box->folders = folders ? cubby_value_ref(folders) : NULL;
    unpinned = pin_update_locked(box, before || box->mounts);
    return 0;
}

void box_mounts_drop(box *box) {
    AUTO_BOX struct box *kept = box_ref(box);
    box_set_mounts(kept, NULL, 0, NULL);
    box_folders_keep(kept, NULL, NULL);
}
