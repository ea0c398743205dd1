/* The box's half of bringing attachments in and sending results out. Any thread; calls block. */
#ifndef BOX_TOOLSET_FILES_TRANSFER_H
#define BOX_TOOLSET_FILES_TRANSFER_H

#include "box/engine/engine.h"

#define TRANSFER_MAX_NAME_BYTES 240
#define TRANSFER_MAX_FILE_BYTES ((int64_t)10 << 20)
#define TRANSFER_MAX_CALL_BYTES ((int64_t)50 << 20)
#define TRANSFER_MAX_CALL_FILES 20

/* Appends a name that can be stored and exported: the last part of `given`, in NFC, with control
 * characters replaced, and cut to fit on a character boundary, keeping its extension. */
void transfer_name(cubby_buffer *out, cubby_text given);

/* Stores an attachment in `folder`, whole or not at all, through no link. It replaces nothing:
 * a second a.txt becomes a-2.txt. Gives {name, path, size}, with the name that is on disk. */
int transfer_import(box *box, const char *folder, cubby_text name, cubby_text bytes,
                    cubby_wait wait, cubby_value **item, cubby_error *error);

/* Gets the bytes of the file paths[index], in order. An empty file gives no call. */
typedef int transfer_sink(void *user, size_t index, cubby_text bytes, cubby_error *error);

/* Reads the files named in the array `paths`, and changes nothing. Gives
 * {files: [{path, name, size, sha256, device, inode}]}, counted and hashed here. On any failure,
 * drop what the sink got. CUBBY_LIMIT also sets `result`, to {limit_type: "file_bytes" |
 * "collection_bytes", limit, actual, remaining, sandbox_paths}. */
int transfer_export(box *box, const cubby_value *paths, transfer_sink *sink, void *user,
                    cubby_wait wait, cubby_value **result, cubby_error *error);

/* Deletes each of an export's `files` whose inode and SHA-256 are unchanged. It tries them all,
 * and a failure names those that were kept: it is only worth a warning. */
int transfer_remove(box *box, const cubby_value *exported, cubby_wait wait, cubby_error *error);

#endif
