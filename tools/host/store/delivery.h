/* Puts the local account's spooled files in the user's folder. A process may die at any point: each
 * file still arrives, once. Only the holder of a run's claim delivers its files. Any thread; calls
 * block. */
#ifndef TOOLS_HOST_STORE_DELIVERY_H
#define TOOLS_HOST_STORE_DELIVERY_H

#include "tools/host/store/spool.h"

/* Told of a file with its `path` before the spool forgets it, so a crash may repeat a report and
 * never loses one; or with the `error` that keeps it waiting. */
typedef struct delivery_reporter {
    void (*report)(void *user, const cubby_value *record);
    void *user;
} delivery_reporter;

int delivery_make(spool *spool, const cubby_value *file, delivery_reporter reporter,
                  cubby_error *error);

typedef struct delivery_request {
    const char *launcher;
    const char *claimed_run; /* One whose claim the caller holds. May be NULL. */
    bool collect;            /* Into this spool's folder, and not the one each was accepted for. */
} delivery_request;

/* Delivers the chat's files whose runs nobody else has claimed. It tries all, and fails if one that
 * is for this spool's folder still waits. */
int delivery_make_waiting(spool *spool, const delivery_request *request, delivery_reporter reporter,
                          cubby_error *error);

#endif
