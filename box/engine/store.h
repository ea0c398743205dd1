/* The boxes' records, in SQLite. Any thread; a change is on disk when its call returns.
 *
 * A record is {id, door, tenant, name, spec, created_at_ms, used_at_ms, stopped_at_ms, size_bytes,
 * last_error, starts, entries, ceiling_bytes, ceiling_entries, news, cpu_ms}; stopped_at_ms is 0
 * while the box is warm.
 *
 * Boxes age by a clock of the store's own, which counts only time that the machine is known to have
 * been up. It may lag behind the calendar, and no wrong date can put it ahead. */
#ifndef BOX_ENGINE_STORE_H
#define BOX_ENGINE_STORE_H

#include "box/engine/engine.h"
#include "system/database.h"

typedef struct store store;

/* Boxes that a dead engine left warm count as stopped from now. */
int store_open(const char *state_dir, store **opened, cubby_error *error);
void store_close(store *store);

/* Adds or replaces a record. CUBBY_EXISTS if another has its key. */
int store_save(store *store, const cubby_value *record, database_sync sync, cubby_error *error);
int store_delete(store *store, const char *id, cubby_error *error);

/* These give an array of records. NULL parts of `key` match all. */
int store_select(store *store, const box_key *key, cubby_value **records, cubby_error *error);
int store_select_id(store *store, const char *id, cubby_value **records, cubby_error *error);
int store_select_ephemeral(store *store, cubby_value **records, cubby_error *error);

/* The stopped boxes whose retention ends soonest, in order, as {id, spec, stopped_at_ms, left_ms}.
 * With `sparing`, the usual retention passes over those that store_keep() has marked. */
int store_select_expiring(store *store, int64_t usual_retention_ms, bool sparing,
                          cubby_value **records, cubby_error *error);

/* Marks one of those, until it is saved again. */
int store_keep(store *store, const cubby_value *record, cubby_error *error);

/* Remembers that the box with this {door, tenant, name} expired; tells that once. */
void store_expiry_add(store *store, const cubby_value *identity);
bool store_expiry_take(store *store, const box_key *key);

/* Forgets that boxes with these names, an array, expired, and scrubs the file of deleted rows. */
int store_erase(store *store, const char *door, const char *tenant, const cubby_value *names,
                cubby_error *error);

/* Bounds what a reboot takes off the clock. For one thread, about once an hour. */
void store_clock_save(store *store);

int store_count(store *store, bool only_with_files, int64_t *count, cubby_error *error);

#endif
