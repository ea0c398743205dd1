/* A host deletes what it exports, so it is handed a link to each file, or a copy, unless it can be
 * told to keep the files. */
#ifndef PLUGIN_BOX_STAGE_H
#define PLUGIN_BOX_STAGE_H

#include "plugin/tools/sandbox.h"

/* Whether it can. A file may then stand for itself, and the export must say `keep`. */
bool stage_host_keeps(const struct sandbox *sandbox);

/* Gives a stand-in's path for each of `paths`, which are absolute and normal. It has the file's own
 * name, and is the same throughout a run, since that is how a host knows a repeated export. Fails
 * for a path that is no finished regular file. */
int stage_files(struct sandbox *sandbox, const cubby_value *paths, cubby_value **staged,
                cubby_error *error);

/* Removes what is left of that, however it ended, and what runs that died have left. */
void stage_tidy(struct sandbox *sandbox, const cubby_value *paths);

/* Appends a host's words with each stand-in's path changed back to its file's. */
void stage_append_unstaged(cubby_buffer *out, cubby_text words, const cubby_value *staged,
                           const cubby_value *paths);

#endif
