/* One box's record in memory, its references and its parts. */
#include "box/engine/internal.h"

#include <stdio.h>

typedef struct part {
    SLIST_ENTRY(part) link;
    const box_part_kind *kind;
    void *state;
} part;

box *box_new(engine *engine, const cubby_value *record) {
    box *made = malloc(sizeof *made);
    if (!made) {
        return NULL;
    }
    *made = (box){
        .engine = engine,
        .references = 1,
        .change_lock = PTHREAD_MUTEX_INITIALIZER,
        .identity = CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(record, "id"))},
                                    {"door", cubby_value_ref(cubby_get(record, "door"))},
                                    {"tenant", cubby_value_ref(cubby_get(record, "tenant"))},
                                    {"name", cubby_value_ref(cubby_get(record, "name"))}),
        .spec = cubby_value_ref(cubby_get(record, "spec")),
        .created_at_ms = cubby_get_int(record, "created_at_ms", 0),
        .used_at_ms = cubby_get_int(record, "used_at_ms", 0),
        .stopped_at_ms = cubby_get_int(record, "stopped_at_ms", 0),
        .disk.held = {{cubby_get_int(record, "size_bytes", 0),
                       cubby_get_int(record, "entries", 0)}},
        .disk.ceiling = {{cubby_get_int(record, "ceiling_bytes", 0),
                          cubby_get_int(record, "ceiling_entries", 0)}},
        .starts = cubby_get_int(record, "starts", 0),
        .cpu.used_ms = cubby_get_int(record, "cpu_ms", 0),
        .cpu.saved_ms = cubby_get_int(record, "cpu_ms", 0),
    };
    made->limits = spec_limits(made->spec, &engine->settings);
    snprintf(made->id, sizeof made->id, "%s", cubby_get_string(record, "id", ""));
    snprintf(made->last_error, sizeof made->last_error, "%s",
             cubby_get_string(record, "last_error", ""));
    box_news_add_locked(made, cubby_get_string(record, "news", ""));
    return made;
}

box *box_ref_locked(box *box) {
    box->references++;
    return box;
}

box *box_ref(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return box_ref_locked(box);
}

void box_release(box *box) {
    if (!box) {
        return;
    }
    {
        CUBBY_LOCK(&box->engine->lock);
        if (--box->references > 0) {
            return;
        }
        box_unload_locked(box);
    }
    for (part *first; (first = SLIST_FIRST(&box->parts));) {
        SLIST_REMOVE_HEAD(&box->parts, link);
        first->kind->free(first->state);
        free(first);
    }
    cubby_value_free(box->identity);
    cubby_value_free(box->spec);
    pthread_mutex_destroy(&box->change_lock);
    free(box);
}

void box_clear(box **box) {
    box_release(CUBBY_MOVE(*box));
}

const char *box_id(const box *box) {
    return box->id;
}

engine *box_engine(const box *box) {
    return box->engine;
}

int box_gone(cubby_error *error) {
    return cubby_fail(error, CUBBY_NOT_FOUND, "the box has been deleted");
}

cubby_value *box_record_locked(const box *box) {
    CUBBY_AUTO_VALUE cubby_value *rest = CUBBY_OBJECT_OF(
        {"spec", cubby_value_ref(box->spec)}, {"created_at_ms", cubby_int(box->created_at_ms)},
        {"used_at_ms", cubby_int(box->used_at_ms)},
        {"stopped_at_ms", cubby_int(box->stopped_at_ms)},
        {"size_bytes", cubby_int(box->disk.held.of[DISK_BYTES])},
        {"entries", cubby_int(box->disk.held.of[DISK_ENTRIES])},
        {"last_error", cubby_string(box->last_error[0] ? box->last_error : NULL)},
        {"starts", cubby_int(box->starts)}, {"cpu_ms", cubby_int(box->cpu.used_ms)});
    cubby_value *record = cubby_value_copy(box->identity);
    cubby_object_merge(record, rest);
    return record;
}

cubby_value *box_describe(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    cubby_value *description = box_record_locked(box);
    const char *state = box->phase == BOX_STOPPED ? "stopped" : box->busy ? "busy" : "warm";
    cubby_object_set_take(description, "state", cubby_string(state));
    cubby_object_set_take(description, "limits", box_limits_value(&box->limits));
    if (cubby_get(box->spec, "image")) {
        cubby_object_set_take(description, "image", cubby_value_ref(cubby_get(box->spec, "image")));
    }
    return description;
}

/* Stores the box, with `key` set to `value` unless it is NULL. Wants its change_lock. */
static int record_save(box *box, const char *key, const cubby_value *value, database_sync sync,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *record = NULL;
    {
        CUBBY_LOCK(&box->engine->lock);
        if (box->deleted) {
            return box_gone(error);
        }
        record = box_record_locked(box);
        box->cpu.saved_ms = box->cpu.used_ms;
        box->disk.saved_bytes = box->disk.held.of[DISK_BYTES];
        cubby_object_set_take(record, "news", cubby_string(box->news));
        disk_amount ceiling = box->disk.margin_is_due ? (disk_amount){0} : box->disk.ceiling;
        cubby_object_set_take(record, "ceiling_bytes", cubby_int(ceiling.of[DISK_BYTES]));
        cubby_object_set_take(record, "ceiling_entries", cubby_int(ceiling.of[DISK_ENTRIES]));
    }
    if (key) {
        cubby_object_set_take(record, key, cubby_value_ref(value));
    }
    return box->unlisted ? 0 : store_save(box->engine->store, record, sync, error);
}

int box_save(box *box, database_sync sync, cubby_error *error) {
    CUBBY_LOCK(&box->change_lock);
    return record_save(box, NULL, NULL, sync, error);
}

int box_update(box *box, const cubby_value *changes, cubby_error *error) {
    engine *engine = box->engine;
    CUBBY_LOCK(&box->change_lock);
    CUBBY_AUTO_VALUE cubby_value *spec = NULL;
    CUBBY_TRY(spec_merge(box->spec, changes, &spec, error));
    CUBBY_TRY(spec_image_check(engine->state_fd, box->spec, spec, error));
    if (cubby_value_equals(spec, box->spec)) {
        /* A change that was stored may have failed to apply. */
        CUBBY_TRY(box_network_apply(box, cubby_wait_for(PATIENCE_MS), error));
        CUBBY_LOCK(&engine->lock);
        return box->deleted ? box_gone(error) : 0;
    }
    CUBBY_TRY(record_save(box, "spec", spec, DATABASE_SYNCED, error));
    {
        CUBBY_LOCK(&engine->lock);
        cubby_value_free(box->spec);
        box->spec = CUBBY_MOVE(spec);
        box_limits limits = spec_limits(box->spec, &engine->settings);
        box->limits.idle_stop_ms = limits.idle_stop_ms;
        box->limits.retention_ms = limits.retention_ms;
        if (box->phase == BOX_STOPPED) {
            box->limits = limits;
        }
    }
    worker_wake(&engine->janitor, 0);
    return box_network_apply(box, cubby_wait_for(PATIENCE_MS), error);
}

static int rename_here(box *box, const char *name, cubby_error *error) {
    CUBBY_LOCK(&box->engine->registry_lock);
    CUBBY_LOCK(&box->change_lock);
    CUBBY_AUTO_VALUE cubby_value *identity = cubby_value_copy(box->identity);
    cubby_object_set_take(identity, "name", cubby_string(name));
    CUBBY_TRY(record_save(box, "name", cubby_get(identity, "name"), DATABASE_SYNCED, error));
    CUBBY_LOCK(&box->engine->lock);
    cubby_value_free(box->identity);
    box->identity = CUBBY_MOVE(identity);
    return 0;
}

int box_rename(box *box, const char *name, cubby_error *error) {
    CUBBY_TRY(key_part_check("name", name, error));
    const engine_settings *settings = &box->engine->settings;
    if (!settings->claim_name) {
        return rename_here(box, name, error);
    }
    CUBBY_AUTO_VALUE cubby_value *now = box_describe(box);
    box_key key = {cubby_get_string(now, "door", ""), cubby_get_string(now, "tenant", ""), name};
    CUBBY_TRY(settings->claim_name(settings->name_user, &key, error));
    int result = rename_here(box, name, error);
    settings->release_name(settings->name_user, &key);
    return result;
}

static void *part_find_locked(const box *box, const box_part_kind *kind) {
    for (const part *each = SLIST_FIRST(&box->parts); each; each = SLIST_NEXT(each, link)) {
        if (each->kind == kind) {
            return each->state;
        }
    }
    return NULL;
}

void *box_part(box *box, const box_part_kind *kind) {
    pthread_mutex_t *lock = &box->engine->lock;
    pthread_mutex_lock(lock);
    void *found = part_find_locked(box, kind);
    pthread_mutex_unlock(lock);
    if (found) {
        return found;
    }
    /* Made without the lock, so that it may ask about the box. Of two made at once, one goes. */
    CUBBY_AUTO_FREE part *slot = malloc(sizeof *slot);
    void *made = slot ? kind->make(box) : NULL;
    if (!made) {
        return NULL;
    }
    {
        CUBBY_LOCK(lock);
        found = part_find_locked(box, kind);
        if (!found) {
            *slot = (part){.kind = kind, .state = made};
            SLIST_INSERT_HEAD(&box->parts, slot, link);
            slot = NULL;
            return made;
        }
    }
    kind->free(made);
    return found;
}
