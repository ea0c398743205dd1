/* Finding, making, listing and deleting boxes. The store is the index; a box is in memory only
 * while something refers to it. */
#include "box/engine/audit_erase.h"
#include "box/engine/internal.h"
#include "box/tree/tree.h"

#include <cubby/encoding.h>
#include <search.h>
#include <string.h>

#define MAX_KEY_PART_BYTES 1024

static int by_id(const void *left, const void *right) {
    return strcmp(left, right);
}

/* Gives the box that is in memory, else one made from the record. Wants the registry_lock. */
static int box_load(engine *engine, const cubby_value *record, box **loaded, cubby_error *error) {
    box *made = box_new(engine, record);
    pthread_mutex_lock(&engine->lock);
    box **slot = made ? tsearch(made, &engine->loaded, by_id) : NULL;
    box *found = slot ? box_ref_locked(*slot) : NULL;
    pthread_mutex_unlock(&engine->lock);
    box_release(made);
    if (!found) {
        return cubby_fail_memory(error);
    }
    *loaded = found;
    return 0;
}

void box_unload_locked(box *box) {
    struct box **slot = tfind(box, &box->engine->loaded, by_id);
    if (slot && *slot == box) {
        tdelete(box, &box->engine->loaded, by_id);
    }
}

static box *loaded_find(engine *engine, const char *id) {
    CUBBY_LOCK(&engine->lock);
    box **slot = tfind(id, &engine->loaded, by_id);
    return slot && !(*slot)->deleted ? box_ref_locked(*slot) : NULL;
}

/* A box in memory may store itself and leave at any moment, so its record is read only once it is
 * known to have left. Wants the registry_lock. */
static int box_find_id(engine *engine, const char *id, box **opened, cubby_error *error) {
    box *found = loaded_find(engine, id);
    if (found) {
        *opened = found;
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_TRY(store_select_id(engine->store, id, &records, error));
    if (cubby_count(records) == 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no box with the id \"%.100s\"", id);
    }
    return box_load(engine, cubby_at(records, 0), opened, error);
}

int key_part_check(const char *part, const char *text, cubby_error *error) {
    cubby_text given = cubby_text_of(text);
    bool may_be_empty = strcmp(part, "tenant") == 0;
    if ((given.size == 0 && !may_be_empty) || given.size > MAX_KEY_PART_BYTES ||
        !cubby_text_is_utf8(given)) {
        return cubby_fail(error, CUBBY_INVALID, "a box's %s must be UTF-8 text of %d to %d bytes",
                          part, may_be_empty ? 0 : 1, MAX_KEY_PART_BYTES);
    }
    return 0;
}

static int room_check(engine *engine, cubby_error *error) {
    disk_reading disk = engine_disk_read(engine);
    if (disk.level == DISK_FULL) {
        char cause[DISK_TEXT_SIZE];
        disk_describe(&disk, cause);
        return cubby_fail(error, CUBBY_LIMIT, "cannot make a box: %s", cause);
    }
    CUBBY_LOCK(&engine->lock);
    if (engine->box_count >= engine->settings.max_boxes) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "cannot make a box: the limit of %lld boxes is reached (--max-boxes)",
                          (long long)engine->settings.max_boxes);
    }
    return 0;
}

static int box_create(engine *engine, const box_key *key, const cubby_value *spec,
                      const char *given_id, box **opened, cubby_error *error) {
    CUBBY_TRY(room_check(engine, error));
    CUBBY_TRY(spec_image_check(engine->state_fd, NULL, spec, error));
    cubby_value *checked = NULL;
    CUBBY_TRY(spec_merge(NULL, spec, &checked, error));
    char id[BOX_ID_SIZE];
    cubby_random_hex(id, sizeof id);
    int64_t now_ms = cubby_epoch_ms();
    CUBBY_AUTO_VALUE cubby_value *record = CUBBY_OBJECT_OF(
        {"id", cubby_string(given_id ? given_id : id)}, {"door", cubby_string(key->door)},
        {"tenant", cubby_string(key->tenant)}, {"name", cubby_string(key->name)}, {"spec", checked},
        {"created_at_ms", cubby_int(now_ms)}, {"used_at_ms", cubby_int(now_ms)},
        {"stopped_at_ms", cubby_int(now_ms)},
        {"news", cubby_string(retention_news_take(engine, key))});
    CUBBY_TRY(store_save(engine->store, record, DATABASE_SYNCED, error));
    pthread_mutex_lock(&engine->lock);
    engine->box_count++;
    pthread_mutex_unlock(&engine->lock);
    janitor_expect(engine, spec_limits(checked, &engine->settings).retention_ms);
    CUBBY_TRY(box_load(engine, record, opened, error));
    engine_audit_take(*opened, "box_created", NULL);
    return 0;
}

static int open_here(engine *engine, const box_key *key, box_open_mode mode,
                     const cubby_value *spec, const char *new_id, box **opened,
                     cubby_error *error) {
    box_key whole = {key->door, key->tenant ? key->tenant : "", key->name};
    CUBBY_TRY(key_part_check("door", whole.door, error));
    CUBBY_TRY(key_part_check("tenant", whole.tenant, error));
    CUBBY_TRY(key_part_check("name", whole.name, error));
    CUBBY_LOCK(&engine->registry_lock);
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_TRY(store_select(engine->store, &whole, &records, error));
    const char *id = cubby_get_string(cubby_at(records, 0), "id", NULL);
    if (id && mode == BOX_CREATE) {
        return cubby_fail(error, CUBBY_EXISTS, "a box named \"%.200s\" exists", whole.name);
    }
    if (!id && mode == BOX_FIND) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "there is no box named \"%.200s\"", whole.name);
    }
    return id ? box_find_id(engine, id, opened, error)
              : box_create(engine, &whole, spec, new_id, opened, error);
}

int box_open(engine *engine, const box_key *key, box_open_mode mode, const cubby_value *spec,
             box **opened, cubby_error *error) {
    return box_open_as(engine, key, mode, spec, NULL, opened, error);
}

int box_open_as(engine *engine, const box_key *key, box_open_mode mode, const cubby_value *spec,
                const char *id, box **opened, cubby_error *error) {
    const engine_settings *settings = &engine->settings;
    if (mode == BOX_FIND || !settings->claim_name || cubby_get_bool(spec, "ephemeral", false)) {
        return open_here(engine, key, mode, spec, id, opened, error);
    }
    CUBBY_TRY(settings->claim_name(settings->name_user, key, error));
    int result = open_here(engine, key, mode, spec, id, opened, error);
    settings->release_name(settings->name_user, key);
    return result;
}

int box_open_id(engine *engine, const char *id, box **opened, cubby_error *error) {
    CUBBY_LOCK(&engine->registry_lock);
    return box_find_id(engine, id, opened, error);
}

int engine_list(engine *engine, const char *door, const char *tenant, cubby_value **boxes,
                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    CUBBY_TRY(store_select(engine->store, &(box_key){door, tenant}, &records, error));
    CUBBY_AUTO_VALUE cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(records); i++) {
        const cubby_value *record = cubby_at(records, i);
        AUTO_BOX box *box = loaded_find(engine, cubby_get_text(record, "id").data);
        /* A full disk can keep a box's stop, and so its size, from being stored. */
        bool is_stale = !box && cubby_get_int(record, "stopped_at_ms", 0) == 0;
        box = box ? box : box_new(engine, record);
        if (!box) {
            return cubby_fail_memory(error);
        }
        if (is_stale) {
            box_measure(box, cubby_wait_for(PATIENCE_MS));
        }
        cubby_array_push_take(found, box_describe(box));
    }
    *boxes = CUBBY_MOVE(found);
    return 0;
}

/* The files go to the trash before the record goes, so that a crash orphans nothing. */
static int box_unregister(box *box, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    CUBBY_TRY(box_stop_because(box, "the box was deleted", cubby_wait_for(PATIENCE_MS), error));
    CUBBY_LOCK(&box->change_lock);
    CUBBY_TRY(box_folders_discard(box, error));
    if (store_delete(engine->store, box->id, NULL) == 0) {
        return 0;
    }
    trash_empty(engine, wait); /* On a full disk, this makes the room to delete the record. */
    return store_delete(engine->store, box->id, error) == 0
               ? 0
               : cubby_error_prefix(error, "its files are deleted, but it stays listed; make more "
                                           "room and delete it again");
}

int box_remove(box *box, removal_check *check, const cubby_value *record, cubby_wait wait,
               cubby_error *error) {
    engine *engine = box->engine;
    {
        CUBBY_LOCK(&engine->registry_lock);
        {
            CUBBY_LOCK(&engine->lock);
            if (box->deleted) {
                return box_gone(error);
            }
            box->deleted = !check;
        }
        CUBBY_TRY(check ? check(box, record, wait, error) : 0);
        int code = box_unregister(box, wait, error);
        CUBBY_LOCK(&engine->lock);
        box->deleted = code == 0;
        CUBBY_TRY(code);
        engine->box_count--;
        engine->counters.expiries += check != NULL;
    }
    box_mounts_drop(box);
    engine_audit_take(box, "box_deleted", CUBBY_OBJECT_OF({"expired", cubby_bool(check != NULL)}));
    if (tree_remove(engine->trash_fd, box->id, wait, NULL) < 0) {
        worker_wake(&engine->janitor, 0);
    }
    return 0;
}

int box_delete(box *box, cubby_wait wait, cubby_error *error) {
    return box_remove(box, NULL, NULL, wait, error);
}

int engine_erase(engine *engine, const char *door, const char *tenant, const cubby_value *names,
                 cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(tree_empty(engine->trash_fd, wait, error));
    CUBBY_TRY(audit_erase(engine->state_fd, door, tenant, names, error));
    return store_erase(engine->store, door, tenant, names, error);
}
