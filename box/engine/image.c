/* Finding and adding images. */
#include "box/engine/image.h"

#include "box/engine/collection.h"
#include "box/engine/plan.h"
#include "box/engine/snapshot.h"
#include "box/tree/walk.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>

#define MAX_NAME_BYTES 200

static cubby_text short_name(const char *name) {
    cubby_text text = cubby_text_of(name);
    text.size -= cubby_text_ends_with(text, ":latest") ? strlen(":latest") : 0;
    return text;
}

int image_list(int state_fd, cubby_value **images, cubby_error *error) {
    return collection_list(state_fd, IMAGE_COLLECTION, images, error);
}

int image_find(int state_fd, const char *name, cubby_value **image, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *images = NULL;
    CUBBY_TRY(image_list(state_fd, &images, error));
    for (size_t i = 0; i < cubby_count(images); i++) {
        if (cubby_text_equals(short_name(name),
                              cubby_get_string(cubby_at(images, i), "name", ""))) {
            *image = cubby_value_ref(cubby_at(images, i));
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND,
                      "there is no image named \"%.200s\"; `cubby image ls` lists them", name);
}

int image_root_open(int state_fd, const char *name, int *fd, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    CUBBY_TRY(image_find(state_fd, name, &image, error));
    CUBBY_AUTO_VALUE cubby_value *path =
        cubby_string_printf(IMAGE_COLLECTION "/%s/root", cubby_get_string(image, "id", ""));
    *fd = openat(state_fd, cubby_as_text(path).data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? cubby_fail_errno(error, "cannot open the image %s", name) : 0;
}

static int name_check(int state_fd, const char *name, cubby_error *error) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:";
    size_t size = strlen(name);
    if (size == 0 || size > MAX_NAME_BYTES || strspn(name, allowed) != size ||
        strchr("._-/:", name[0]) != NULL ||
        cubby_text_equals(short_name(name), SNAPSHOT_BASE_NAME)) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "an image's name is up to %d ASCII letters, digits and ._-/:, starts with "
            "a letter or digit, and is not \"" SNAPSHOT_BASE_NAME "\"",
            MAX_NAME_BYTES);
    }
    CUBBY_AUTO_VALUE cubby_value *images = NULL;
    CUBBY_AUTO_VALUE cubby_value *taken = NULL;
    CUBBY_TRY(image_list(state_fd, &images, error));
    if (image_find(state_fd, name, &taken, NULL) == 0) {
        return cubby_fail(
            error, CUBBY_EXISTS,
            "an image named %s exists; boxes stand on it, so give the new one another "
            "name, or remove it first",
            name);
    }
    return cubby_count(images) < MAX_IMAGES
               ? 0
               : cubby_fail(error, CUBBY_LIMIT, "the limit of %d images is reached", MAX_IMAGES);
}

/* Links are followed as they would be in a box. */
static int open_within(int root_fd, const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
}

/* `docker export` leaves /etc/hosts empty, and then nothing finds localhost. */
static int root_finish(int root_fd, const account *owner, cubby_error *error) {
    AUTO_IDENTITY identity before = identity_assume(owner->uid, owner->gid);
    fchmod(root_fd, 0755);
    CUBBY_AUTO_CLOSE int shell = open_within(root_fd, "bin/sh", O_PATH);
    CUBBY_AUTO_CLOSE int etc = open_within(root_fd, "etc", O_RDONLY | O_DIRECTORY);
    if (shell < 0) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "it has no /bin/sh at its top, so it is not a root file system as "
            "debootstrap or `docker export` make (`docker save` makes something else)");
    }
    return etc < 0 ? 0 : file_replace(etc, "hosts", cubby_text_of(BOX_HOSTS), 0644, error);
}

int image_add(int state_fd, const char *name, const account *owner, image_filler *fill, void *user,
              cubby_value **image, cubby_error *error) {
    CUBBY_TRY(name_check(state_fd, name, error));
    collection_tidy(state_fd, IMAGE_COLLECTION, cubby_wait_forever());
    AUTO_COLLECTION_DRAFT collection_draft draft = COLLECTION_DRAFT_INIT;
    CUBBY_AUTO_CLOSE int root = -1;
    CUBBY_TRY(
        collection_draft_open(state_fd, IMAGE_COLLECTION, "root", owner, &draft, &root, error));
    CUBBY_TRY(fill(user, root, owner, error));
    CUBBY_TRY(root_finish(root, owner, error));
    tree_size size;
    CUBBY_TRY(tree_measure(root, cubby_wait_forever(), &size, error));
    CUBBY_AUTO_VALUE cubby_value *record = CUBBY_OBJECT_OF(
        {"name", cubby_string_text(short_name(name))}, {"size_bytes", cubby_int(size.bytes)});
    flock(draft.collection_fd, LOCK_EX); /* Another process may be adding the same name. */
    CUBBY_TRY(name_check(state_fd, name, error));
    CUBBY_TRY(collection_draft_publish(&draft, record, error));
    *image = CUBBY_MOVE(record);
    return 0;
}

int image_remove(int state_fd, const cubby_value *image, cubby_error *error) {
    return collection_remove(state_fd, IMAGE_COLLECTION, cubby_get_string(image, "id", ""), error);
}
