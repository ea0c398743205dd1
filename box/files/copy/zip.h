/* Folders as zips, on libzip. Memory grows with the number of entries, never with their size. Any
 * thread; calls block. */
#ifndef BOX_FILES_COPY_ZIP_H
#define BOX_FILES_COPY_ZIP_H

#include "box/files/copy/side.h"

#define COPY_MAX_ENTRIES 200000
#define COPY_MAX_NAME_BYTES ((size_t)32 << 20) /* Of all its paths together. */
#define COPY_DEFAULT_ENCODING "GB18030"

/* Is told often how far a stage is, and may fail the copy. */
typedef struct copy_progress {
    int (*tell)(void *user, const char *stage, int64_t done_bytes, int64_t total_bytes,
                cubby_error *error); /* May be NULL. */
    void *user;
} copy_progress;

/* Gets a zip in pieces of at most FILES_CHUNK_BYTES. A piece may go back to mend a header. */
typedef int copy_piece_sink(void *user, int64_t offset, cubby_text bytes, cubby_error *error);

/* Packs, uncompressed, all that is under the side's root, or the root alone if it is a file. Gives
 * {files, folders, bytes, skipped_count, skipped: [the first paths of links and special files]}. */
int copy_pack(copy_side *from, const file_info *root, copy_piece_sink *sink, void *user,
              copy_progress progress, cubby_value **summary, cubby_error *error);

typedef struct copy_unpacking {
    int64_t max_bytes;

    /* Of names that are not UTF-8, for iconv. NULL is for a zip of copy_pack()'s, whose names are
     * taken byte for byte. */
    const char *encoding;
    int64_t root_mode; /* 0 leaves it be. */
    copy_progress progress;
} copy_unpacking;

/* Reads the whole zip through before it writes anything, so one that is damaged, escapes its
 * folder, holds a link or is a bomb leaves nothing. Gives {files, folders, bytes}. */
int copy_unpack(int zip_fd, copy_side *to, const copy_unpacking *options, cubby_value **summary,
                cubby_error *error);

/* Stores a piece in the file whose descriptor `user` points to. */
copy_piece_sink copy_piece_store;

/* A file with no name in `folder`, which is relative to `dir_fd`. */
int copy_scratch_open(int dir_fd, const char *folder, int *fd, cubby_error *error);

/* What a box may hold in all. */
int64_t copy_box_limit(box *box);

#endif
