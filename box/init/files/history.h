/* The box's last edits, kept in its home so that they outlast a stop. */
#ifndef BOX_INIT_FILES_HISTORY_H
#define BOX_INIT_FILES_HISTORY_H

#include <cubby/buffer.h>

#define HISTORY_MAX_FILE_BYTES ((size_t)16 << 20)

/* One edit's record. */
typedef struct history_entry {
    char path[128];
    bool existed; /* The file did, before it. */
} history_entry;

/* Keeps other edits waiting until the descriptor is closed. -1 if there is no history to be had. */
int history_lock(void);

/* Records a change that was made. `before` is NULL for a new file. False if that failed. */
bool history_add(const char *path, const cubby_text *before, cubby_text after);

/* Appends what the file held before its last edit, which must have left it as `now`. */
int history_recall(const char *path, cubby_text now, cubby_buffer *before, history_entry *entry,
                   cubby_error *error);

#endif
