/* The box's half of bringing attachments in and sending results out. Any thread; calls block. */
#ifndef BOX_TOOLSET_FILES_TRANSFER_H
#define BOX_TOOLSET_FILES_TRANSFER_H

#include "box/files/files.h"

#define TRANSFER_MAX_NAME_BYTES 240
#define TRANSFER_MAX_CALL_FILES 20
#define TRANSFER_FULL_FILES 5 /* One export, and all of a run's, may hold so many caps. */

/* The cap on a file. A caller and the service each have the setting, and the lower one holds. */
typedef struct transfer_cap {
    int64_t bytes;
    bool of_service;
} transfer_cap;

/* CUBBY_TOO_LARGE if `size` is over the cap, naming both and the setting. Without `is_whole`, that
 * size is only what has been seen so far. */
int transfer_check_size(transfer_cap cap, const char *name, int64_t size, bool is_whole,
                        cubby_error *error);

/* Appends a name that can be stored and exported: the last part of `given`, in NFC, with control
 * characters replaced, and cut to fit on a character boundary, keeping its extension. */
void transfer_name(cubby_buffer *out, cubby_text given);

/* Begins the upload of an attachment to `folder`, through no link. Gives the wanted `path`. */
int transfer_import_begin(files *files, const char *folder, cubby_text name, cubby_wait wait,
                          cubby_value **path, cubby_error *error);

/* Finishes it, and replaces nothing: a second a.txt becomes a-2.txt. Gives {name, path} as they are
 * on disk. */
int transfer_import_finish(files *files, const char *wanted, cubby_wait wait, cubby_value **item,
                           cubby_error *error);

/* Gets the bytes of the file paths[index], in order. An empty file gives no call. */
typedef int transfer_sink(void *user, size_t index, cubby_text bytes, cubby_error *error);

/* Reads the files named in the array `paths`, and changes nothing. Gives
 * {files: [{path, name, size, sha256, device, inode}]}, counted and hashed here. On any failure,
 * drop what the sink got. CUBBY_LIMIT also sets `result`, to {limit_type: "file_bytes" |
 * "collection_bytes", limit, actual, remaining, sandbox_paths}. A file may grow while it is read,
 * and any other change to what was read is CUBBY_INVALID. */
int transfer_export(box *box, const cubby_value *paths, transfer_cap cap, transfer_sink *sink,
                    void *user, cubby_wait wait, cubby_value **result, cubby_error *error);

/* Deletes each of an export's `files` whose inode and SHA-256 are unchanged. It tries them all,
 * and a failure names those that were kept: it is only worth a warning. */
int transfer_remove(box *box, const cubby_value *exported, cubby_wait wait, cubby_error *error);

#endif
