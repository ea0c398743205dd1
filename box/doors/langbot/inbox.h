/* Attachments on their way to a private workspace. LangBot writes each straight into its tenant's
 * folder, as inbox/RUN-attachment-N, and says nothing. RUN is a random id that only that run is
 * told, so the first lease to name it owns it. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_INBOX_H
#define BOX_DOORS_LANGBOT_INBOX_H

#include "box/engine/engine.h"

#define INBOX_FOLDER "inbox"

typedef struct inbox inbox;

/* With `replicated`, other replicas may serve the same tenants' folders. */
inbox *inbox_new(engine *boxes, bool replicated);
void inbox_free(inbox *imports);

/* Gives the box the run ids in `text` that have no owner yet. Says whether it found any id. */
bool inbox_note_runs(inbox *imports, const box *home, cubby_text text);

/* Moves into the box's workspace the attachments of its runs, and of the ownerless runs that
 * `text` names. `host_fd` is the tenant's folder. */
int inbox_claim(inbox *imports, const char *tenant_name, int host_fd, box *home, cubby_text text,
                cubby_wait wait, cubby_error *error);

/* Moves unclaimed attachments into the state folder, where they can be claimed for a week. LangBot
 * empties the inbox each time that it connects. Replicas each take a copy, since any of them may
 * have the box that claims it. */
int inbox_hold(inbox *imports, const char *tenant_name, int host_fd, cubby_wait wait,
               cubby_error *error);

#endif
