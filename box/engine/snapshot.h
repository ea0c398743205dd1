/* Snapshots: a box's workspace, home and writable layer, kept apart from it. One is seen whole or
 * not at all, and outlives its box. Any thread; the calls block.
 *
 * A snapshot is {id, name, tag, image, size_bytes, created_at_ms, source_box, notes}; `tag`,
 * `image`, `source_box` and `notes` may be null. Every door also sees the base snapshot, an empty
 * box on the machine's own system, and one for each image. These have `built_in: true`, the tag
 * "latest", and cannot be deleted here. */
#ifndef BOX_ENGINE_SNAPSHOT_H
#define BOX_ENGINE_SNAPSHOT_H

#include "box/engine/engine.h"

#define SNAPSHOT_COLLECTION "snapshots"
#define SNAPSHOT_BASE_ID "00000000-0000-4000-8000-000000000000"
#define SNAPSHOT_BASE_NAME "base"
#define SNAPSHOT_DEFAULT_TAG "latest"
#define MAX_SNAPSHOTS 1000

/* The box may be running; a file that it is writing is copied as far as it has got. The tag, which
 * is "latest" for NULL, moves here from any other snapshot of that name. `notes` are the door's. */
int snapshot_capture(box *box, const char *name, const char *tag, const cubby_value *notes,
                     cubby_wait wait, cubby_value **snapshot, cubby_error *error);

/* The door's own, newest first, and then those built in. A NULL `door` is every door's. */
int snapshot_list(engine *engine, const char *door, cubby_value **snapshots, cubby_error *error);

/* `reference` is an id, NAME:TAG, or a name, which means NAME:latest. */
int snapshot_find(engine *engine, const char *door, const char *reference, cubby_value **snapshot,
                  cubby_error *error);

/* CUBBY_DENIED if it is built in, and CUBBY_BUSY while a box is being made from it. */
int snapshot_delete(engine *engine, const cubby_value *snapshot, cubby_error *error);

/* As box_open() with BOX_CREATE, for a box that starts with the snapshot's files and image. */
int snapshot_restore(engine *engine, const cubby_value *snapshot, const box_key *key,
                     const cubby_value *spec, cubby_wait wait, box **made, cubby_error *error);

/* Every door's, without those built in, for a process that need not own the engine. */
int snapshot_list_stored(int state_fd, cubby_value **snapshots, cubby_error *error);

#endif
