/* The boxes' records, in SQLite. Any thread; a change is on disk when its call returns.
 *
 * A record is {id, door, tenant, name, spec, created_at_ms, used_at_ms, stopped_at_ms, size_bytes,
 * last_error, starts}; stopped_at_ms is 0 while the box is warm. */
#ifndef BOX_ENGINE_STORE_H
#define BOX_ENGINE_STORE_H

#include "box/engine/engine.h"

typedef struct store store;

/* Boxes that a dead engine left warm count as stopped from now. */
int store_open(int state_fd, const char *state_dir, store **opened, cubby_error *error);
void store_close(store *store);

/* Adds or replaces a record. CUBBY_EXISTS if another has its key. */
int store_save(store *store, const cubby_value *record, cubby_error *error);
int store_delete(store *store, const char *id, cubby_error *error);

/* These give an array of records. NULL parts of `key` match all. */
int store_select(store *store, const box_key *key, cubby_value **records, cubby_error *error);
int store_select_id(store *store, const char *id, cubby_value **records, cubby_error *error);
int store_select_ephemeral(store *store, cubby_value **records, cubby_error *error);

/* The stopped boxes whose retention ends soonest, in order. */
int store_select_expiring(store *store, int64_t default_retention_ms, int64_t clock_speed,
                          cubby_value **records, cubby_error *error);

int store_count(store *store, int64_t *count, cubby_error *error);

#endif
