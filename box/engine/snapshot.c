/* Capturing, finding and restoring snapshots. Each record holds the tag that it was given, and of
 * two with one name and tag the newer has it, so a tag moves in the same step as a snapshot
 * appears. */
#include "box/engine/snapshot.h"

#include "box/engine/collection.h"
#include "box/engine/image.h"
#include "box/engine/internal.h"
#include "box/tree/tree.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define MAX_LABEL_BYTES 200
#define FILES "files"

/* Under a box's folder, and under a snapshot's files. */
static const char *const kept_folders[] = {"workspace", "home", LAYER_UPPER};

static int folders_copy(engine *engine, int from_fd, int to_fd, cubby_wait wait,
                        cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(kept_folders); i++) {
        CUBBY_AUTO_CLOSE int from =
            openat(from_fd, kept_folders[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (from < 0 && errno == ENOENT) {
            continue;
        }
        if (from < 0) {
            return cubby_fail_errno(error, "cannot open the %s folder", kept_folders[i]);
        }
        int64_t room =
            engine_disk_read(engine).free.of[DISK_BYTES] - engine->settings.min_free_disk_bytes;
        CUBBY_AUTO_CLOSE int to = -1;
        CUBBY_TRY(own_path_open(engine, to_fd, kept_folders[i], &to, error));
        tree_target target = {to, engine->account.uid, engine->account.gid, room > 0 ? room : 1,
                              .is_layer = strcmp(kept_folders[i], LAYER_UPPER) == 0};
        int result = tree_clone(from, &target, wait, error);
        if (result == CUBBY_LIMIT) {
            return cubby_fail(error, result, "the disk has no room for the copy (--min-free-disk)");
        }
        CUBBY_TRY(result);
    }
    return 0;
}

static bool same_tag(const cubby_value *left, const cubby_value *right) {
    static const char *const keys[] = {"door", "name", "tag"};
    for (size_t i = 0; i < CUBBY_COUNT(keys); i++) {
        if (!cubby_value_equals(cubby_get(left, keys[i]), cubby_get(right, keys[i]))) {
            return false;
        }
    }
    return true;
}

static cubby_value *untagged(const cubby_value *record) {
    cubby_value *copy = cubby_value_copy(record);
    cubby_object_set_take(copy, "tag", cubby_null());
    return copy;
}

/* So that the tag does not go back to an older snapshot when this one is deleted. */
static int tag_take_from_older(int state_fd, const cubby_value *holder, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_TRY(collection_list(state_fd, SNAPSHOT_COLLECTION, &records, error));
    for (size_t i = 0; i < cubby_count(records); i++) {
        const cubby_value *each = cubby_at(records, i);
        CUBBY_AUTO_CLOSE int item = -1;
        if (same_tag(each, holder) && cubby_get_string(each, "tag", NULL) != NULL &&
            !cubby_value_equals(cubby_get(each, "id"), cubby_get(holder, "id")) &&
            collection_item_open(state_fd, SNAPSHOT_COLLECTION, cubby_get_string(each, "id", ""),
                                 &item, NULL) == 0) {
            CUBBY_AUTO_VALUE cubby_value *changed = untagged(each);
            CUBBY_TRY(collection_record_write(item, changed, error));
        }
    }
    return 0;
}

static int label_check(const char *what, const char *label, cubby_error *error) {
    cubby_text text = cubby_text_of(label);
    bool plain = cubby_text_trim(text).size > 0 && text.size <= MAX_LABEL_BYTES;
    for (size_t i = 0; plain && i < text.size; i++) {
        plain = (unsigned char)label[i] >= ' ' && label[i] != ':';
    }
    return plain ? 0
                 : cubby_fail(error, CUBBY_INVALID,
                              "a snapshot's %s is 1 to %d bytes of text, with no colon", what,
                              MAX_LABEL_BYTES);
}

static int capture_check(engine *engine, const char *name, const char *tag, cubby_error *error) {
    CUBBY_TRY(label_check("name", name, error));
    CUBBY_TRY(label_check("tag", tag, error));
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_TRY(collection_list(engine->state_fd, SNAPSHOT_COLLECTION, &records, error));
    return cubby_count(records) < MAX_SNAPSHOTS
               ? 0
               : cubby_fail(error, CUBBY_LIMIT, "the limit of %d snapshots is reached; delete some",
                            MAX_SNAPSHOTS);
}

int snapshot_capture(box *box, const char *name, const char *tag, const cubby_value *notes,
                     cubby_wait wait, cubby_value **snapshot, cubby_error *error) {
    engine *engine = box->engine;
    tag = tag == NULL ? SNAPSHOT_DEFAULT_TAG : tag;
    CUBBY_TRY(capture_check(engine, name, tag, error));
    AUTO_COLLECTION_DRAFT collection_draft draft = COLLECTION_DRAFT_INIT;
    CUBBY_AUTO_CLOSE int files = -1;
    CUBBY_TRY(collection_draft_open(engine->state_fd, SNAPSHOT_COLLECTION, FILES, &engine->account,
                                    &draft, &files, error));
    CUBBY_AUTO_CLOSE int source = openat(engine->boxes_fd, box->id, O_PATH | O_CLOEXEC);
    if (source < 0 && errno != ENOENT) {
        return cubby_fail_errno(error, "cannot open the box's folder");
    }
    CUBBY_TRY(source < 0 ? 0 : folders_copy(engine, source, files, wait, error));
    /* A box that was deleted meanwhile has been copied only in part. */
    CUBBY_TRY(box_save(box, DATABASE_SYNCED, error));
    tree_size size;
    CUBBY_TRY(tree_measure(files, wait, &size, error));
    CUBBY_AUTO_VALUE cubby_value *about = box_describe(box);
    CUBBY_AUTO_VALUE cubby_value *record = CUBBY_OBJECT_OF(
        {"door", cubby_value_ref(cubby_get(about, "door"))}, {"name", cubby_string(name)},
        {"tag", cubby_string(tag)}, {"image", cubby_value_ref(cubby_get(about, "image"))},
        {"size_bytes", cubby_int(size.bytes)}, {"source_box", cubby_string(box->id)},
        {"notes", cubby_value_ref(notes)});
    flock(draft.collection_fd, LOCK_EX); /* One tag moves at a time. */
    CUBBY_TRY(collection_draft_publish(&draft, record, error));
    CUBBY_TRY(tag_take_from_older(engine->state_fd, record, error));
    *snapshot = CUBBY_MOVE(record);
    return 0;
}

static cubby_value *built_in(const cubby_value *image) {
    const char *name = cubby_get_string(image, "name", SNAPSHOT_BASE_NAME);
    return CUBBY_OBJECT_OF({"id", cubby_string(cubby_get_string(image, "id", SNAPSHOT_BASE_ID))},
                           {"name", cubby_string(name)},
                           {"tag", cubby_string(SNAPSHOT_DEFAULT_TAG)},
                           {"image", cubby_value_ref(cubby_get(image, "name"))},
                           {"size_bytes", cubby_int(cubby_get_int(image, "size_bytes", 0))},
                           {"created_at_ms", cubby_int(cubby_get_int(image, "created_at_ms", 0))},
                           {"built_in", cubby_bool(true)});
}

int snapshot_list(engine *engine, const char *door, cubby_value **snapshots, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_AUTO_VALUE cubby_value *images = NULL;
    CUBBY_TRY(collection_list(engine->state_fd, SNAPSHOT_COLLECTION, &records, error));
    CUBBY_TRY(image_list(engine->state_fd, &images, error));
    CUBBY_AUTO_VALUE cubby_value *tags = cubby_object();
    cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(records); i++) {
        const cubby_value *each = cubby_at(records, i);
        const char *own_door = cubby_get_string(each, "door", "");
        CUBBY_AUTO_VALUE cubby_value *key =
            cubby_string_printf("%s:%s:%s", own_door, cubby_get_string(each, "name", ""),
                                cubby_get_string(each, "tag", ""));
        if (door == NULL || strcmp(door, own_door) == 0) {
            bool moved = cubby_get_text_key(tags, cubby_as_text(key)) != NULL;
            cubby_array_push_take(found, moved ? untagged(each) : cubby_value_ref(each));
            cubby_object_set_text_take(tags, cubby_as_text(key), cubby_bool(true));
        }
    }
    for (size_t i = 0; i <= cubby_count(images); i++) {
        cubby_array_push_take(found, built_in(cubby_at(images, i)));
    }
    *snapshots = found;
    return 0;
}

static bool is_named(const cubby_value *snapshot, const char *reference) {
    cubby_text name = cubby_get_text(snapshot, "name");
    const char *tag = cubby_get_string(snapshot, "tag", NULL);
    if (tag == NULL || strncmp(reference, name.data, name.size) != 0) {
        return false;
    }
    const char *rest = reference + name.size;
    return *rest == '\0' ? strcmp(tag, SNAPSHOT_DEFAULT_TAG) == 0
                         : *rest == ':' && strcmp(tag, rest + 1) == 0;
}

int snapshot_find(engine *engine, const char *door, const char *reference, cubby_value **snapshot,
                  cubby_error *error) {
    if (strcmp(reference, SNAPSHOT_BASE_ID) == 0) {
        *snapshot = built_in(NULL); /* Most new boxes ask for it, and it needs no listing. */
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *all = NULL;
    CUBBY_TRY(snapshot_list(engine, door, &all, error));
    /* Ids first, so that no name can stand in for one. */
    for (size_t i = 0; i < 2 * cubby_count(all); i++) {
        const cubby_value *each = cubby_at(all, i % cubby_count(all));
        if (i < cubby_count(all) ? cubby_text_equals(cubby_get_text(each, "id"), reference)
                                 : is_named(each, reference)) {
            *snapshot = cubby_value_ref(each);
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "there is no snapshot \"%.200s\"", reference);
}

int snapshot_delete(engine *engine, const cubby_value *snapshot, cubby_error *error) {
    if (cubby_get_bool(snapshot, "built_in", false)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "the base snapshot stays, and `cubby image rm` removes an image's");
    }
    CUBBY_TRY(tag_take_from_older(engine->state_fd, snapshot, error));
    return collection_remove(engine->state_fd, SNAPSHOT_COLLECTION,
                             cubby_get_string(snapshot, "id", ""), error);
}

/* Puts a copy of the snapshot's files where the box `id` will look for its own. */
static int files_restore(engine *engine, const cubby_value *snapshot, const char *id,
                         cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_CLOSE int item = -1;
    CUBBY_TRY(collection_item_open(engine->state_fd, SNAPSHOT_COLLECTION,
                                   cubby_get_string(snapshot, "id", ""), &item, error));
    CUBBY_AUTO_CLOSE int source = openat(item, FILES, O_PATH | O_CLOEXEC);
    AUTO_COLLECTION_DRAFT collection_draft draft = COLLECTION_DRAFT_INIT;
    CUBBY_AUTO_CLOSE int files = -1;
    CUBBY_TRY(collection_draft_open(engine->state_fd, SNAPSHOT_COLLECTION, FILES, &engine->account,
                                    &draft, &files, error));
    CUBBY_TRY(folders_copy(engine, source, files, wait, error));
    if (syncfs(files) < 0 || renameat(draft.fd, FILES, engine->boxes_fd, id) < 0 ||
        fsync(engine->boxes_fd) < 0) {
        return cubby_fail_errno(error, "cannot store the box's files");
    }
    return 0;
}

int snapshot_restore(engine *engine, const cubby_value *snapshot, const box_key *key,
                     const cubby_value *spec, cubby_wait wait, box **made, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *whole =
        cubby_count(spec) > 0 ? cubby_value_copy(spec) : cubby_object();
    cubby_object_set_take(whole, "image", cubby_value_ref(cubby_get(snapshot, "image")));
    char id[BOX_ID_SIZE];
    cubby_random_hex(id, sizeof id);
    bool has_files = !cubby_get_bool(snapshot, "built_in", false);
    CUBBY_TRY(has_files ? files_restore(engine, snapshot, id, wait, error) : 0);
    int result = box_open_as(engine, key, BOX_CREATE, whole, id, made, error);
    if (result < 0) {
        tree_remove(engine->boxes_fd, id, cubby_wait_forever(), NULL);
    } else if (has_files) {
        box_measure(*made, wait);
    }
    return result;
}

int snapshot_list_stored(int state_fd, cubby_value **snapshots, cubby_error *error) {
    return collection_list(state_fd, SNAPSHOT_COLLECTION, snapshots, error);
}
