/* What a lease sees at /workspace: a chat's private folder, fed from LangBot's inbox, or the
 * host's folder as it was asked for. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_WORKSPACE_H
#define BOX_DOORS_LANGBOT_WORKSPACE_H

#include "box/doors/langbot/inbox.h"
#include "box/doors/langbot/roots.h"

/* What all workspaces draw on. */
typedef struct workspace_context {
    roots *roots;
    inbox *inbox;
    bool shared; /* Chats get the host's folder too. */
} workspace_context;

typedef struct workspace workspace;

/* Checks and makes the host's folder in a lease's `settings`. Borrows all its arguments. */
int workspace_open(const workspace_context *context, const char *tenant_name,
                   const char *session_id, const cubby_value *settings, workspace **opened,
                   cubby_error *error);
void workspace_close(workspace *space);

/* Whether it shows a host folder with the inbox covered. LangBot uncovers it by removing it. */
bool workspace_covers_inbox(const workspace *space);

/* Whether no other lease has its files. */
bool workspace_is_private(const workspace *space);

/* Readies the host's folder for a run, which may import before its first command. */
int workspace_expect_imports(const workspace *space, cubby_error *error);

/* Moves in the attachments of the box's runs, and of those that `words` name: see inbox.h. */
int workspace_claim(workspace *space, box *home, cubby_text words, cubby_wait wait,
                    cubby_error *error);

/* Readies the box for a process whose folder, command and variables are in `words`. A failure that
 * need not stop it, such as an attachment that could not move, is appended to `notes`. */
int workspace_prepare(workspace *space, box *home, cubby_text words, cubby_buffer *notes,
                      cubby_wait wait, cubby_error *error);

/* As drafts_show(). Leaves `shown` alone if LangBot can read the draft where it is. */
int workspace_show_draft(workspace *space, box *home, const char *path, cubby_wait wait,
                         cubby_value **shown, cubby_error *error);

/* Mounts for one process. */
typedef struct mount_list {
    box_mount *mounts;
    size_t count;
} mount_list;

#define AUTO_MOUNT_LIST CUBBY_CLEANUP(mount_list_clear)
void mount_list_clear(mount_list *list);

/* Opens a spec's `extra_mounts`, whose paths the list borrows. */
int workspace_open_mounts(const workspace *space, const box *home, const cubby_value *asked,
                          mount_list *list, cubby_wait wait, cubby_error *error);

/* Saves every tenant's unclaimed attachments from LangBot's clean-up. */
void workspace_hold_inboxes(const workspace_context *context, cubby_wait wait);

/* At the start, withdraws the drafts of the leases that the last service had. */
void workspace_sweep_drafts(const workspace_context *context);

#endif
