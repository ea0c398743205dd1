/* A state folder as one tar stream, and back. The stream holds, in this order:
 *   cubby-backup.json   {"format", "cubby", "owner"}: the folder's owner, as a uid
 *   state/...           what was in the folder
 *   cubby-backup.end    the files' checksum, if any; a stream without this entry was cut
 * The calls block. */
#ifndef TOOLS_ADMIN_BACKUP_BACKUP_H
#define TOOLS_ADMIN_BACKUP_BACKUP_H

#include "box/engine/settings.h"

#define BACKUP_FORMAT 1
#define BACKUP_FIRST_ENTRY "cubby-backup.json"
#define BACKUP_LAST_ENTRY "cubby-backup.end"
#define BACKUP_ROOT "state"

/* In the root: files with holes and a long path, each followed by a hard link at that path. */
#define BACKUP_SHORT_NAMES ".short-names"

typedef struct backup_totals {
    int64_t entries, bytes;
    int64_t left_out; /* What could not be read, or lies too deep. The first few are logged. */
} backup_totals;

/* Reads the folder without owning it, so a service may be running. */
int backup_write(const char *state_dir, int out_fd, backup_totals *totals, cubby_error *error);

/* Fills settings->state_dir, which must be missing, empty or half restored. A bad backup leaves it
 * as it was. This changes the working folder, and root becomes the folder's owner for good: call it
 * last. Without `catch_up`, a bot's next start answers nothing from before it. */
int backup_restore(int in_fd, const engine_settings *settings, bool catch_up, cubby_error *error);

#endif
