/* Which ids belong to a live process. A claim is a lock that the kernel drops when its holder dies,
 * so what is named for an id that can be claimed has been left behind. Any thread. */
#ifndef TOOLS_HOST_STORE_CLAIM_H
#define TOOLS_HOST_STORE_CLAIM_H

#include <cubby/error.h>

/* Claims a UUID or a conversation's id, in the host's folder, until `fd` is closed. CUBBY_BUSY if
 * it is claimed. */
int claim_take(int folder_fd, const char *id, int *fd, cubby_error *error);

/* Calls `sweep`, under the claim, for each entry of `files_fd` that is named for an unclaimed id.
 */
void claim_sweep(int folder_fd, int files_fd, void (*sweep)(void *user, const char *id),
                 void *user);

#endif
