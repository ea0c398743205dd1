/* A collection in the state folder, for images and snapshots: COLLECTION/ID/record.json, with files
 * beside it. An item is made under a hidden name and synced before it gets its own, so it is seen
 * whole or not at all, by any process. Any thread; the calls block. */
#ifndef BOX_ENGINE_COLLECTION_H
#define BOX_ENGINE_COLLECTION_H

#include "box/engine/state.h"

#include <cubby/encoding.h>
#include <cubby/wait.h>

#define COLLECTION_FORMAT 1

/* The records, newest first. A collection that is not there is empty; a newer format is an error.
 */
int collection_list(int state_fd, const char *collection, cubby_value **records,
                    cubby_error *error);

/* Opens an item's folder. While that stays open, the item cannot be removed. */
int collection_item_open(int state_fd, const char *collection, const char *id, int *fd,
                         cubby_error *error);

/* Replaces an item's record. */
int collection_record_write(int item_fd, const cubby_value *record, cubby_error *error);

int collection_remove(int state_fd, const char *collection, const char *id, cubby_error *error);

/* Removes what was left half made or half removed by a process that has ended. */
void collection_tidy(int state_fd, const char *collection, cubby_wait wait);

/* An item in the making. Clearing it removes whatever is still in it. */
typedef struct collection_draft {
    int collection_fd, fd;
    char name[CUBBY_UUID_SIZE + 1]; /* A dot, and its id. */
} collection_draft;
#define COLLECTION_DRAFT_INIT \
    { -1, -1, "" }
#define AUTO_COLLECTION_DRAFT CUBBY_CLEANUP(collection_draft_clear)
void collection_draft_clear(collection_draft *draft);

/* Also makes the folder `inner` in it, which belongs to `owner`, and opens that. */
int collection_draft_open(int state_fd, const char *collection, const char *inner,
                          const account *owner, collection_draft *draft, int *inner_fd,
                          cubby_error *error);

/* Adds `format`, `id` and `created_at_ms` to the record, and puts the item in the collection. */
int collection_draft_publish(collection_draft *draft, cubby_value *record, cubby_error *error);

#endif
