/* The files that came into a conversation or went out. They outlast the messages that name them.
 * Pure; the caller frees what it is given.
 *
 * A list is {files: [{path, sent, event}], files_dropped}, oldest first. */
#ifndef PLUGIN_MEMORY_FILES_H
#define PLUGIN_MEMORY_FILES_H

#include <cubby/value.h>

/* Both lists as one, with each file once. The oldest are only counted once it is full. */
cubby_value *files_merge(const cubby_value *list, const cubby_value *more);

/* The list with its older half only counted; NULL if it names no file. */
cubby_value *files_newer_half(const cubby_value *list);

/* Text on the files that the history no longer shows, or NULL. A history entry shows those of the
 * event in its `shows_files`. */
cubby_value *files_unseen(const cubby_value *list, const cubby_value *history);

#endif
