/* What is kept of a conversation's work, and how it is held within its bounds. Pure.
 *
 * A record belongs to one user's message:
 *   event    its id in the host's transcript
 *   shown    the messages that the model saw for it, unless they were too long
 *   header   otherwise the part that names its sender
 *   steps    what followed, each a list of messages: a round of calls, or an answer
 *   dropped  how many calls made way for later ones
 *   boxed    the run could use a box
 *   attached the message brought files into it
 *   ended    a failure's code, or RECORD_UNFINISHED; absent if the run ended well
 * A journal is {records, files, files_dropped}, oldest first. See files.h for its files. */
#ifndef PLUGIN_MEMORY_RECORD_H
#define PLUGIN_MEMORY_RECORD_H

#include <cubby/value.h>

#define RECORD_UNFINISHED "unfinished"

/* These change a record that is not shared. Its lists may be. */
void record_set_shown(cubby_value *record, const cubby_value *messages);
void record_add_step(cubby_value *record, const cubby_value *step);

/* `journal` without the records whose events are keys of `gone`, and with all of `more`. A record
 * that both have comes from `more` only with `replaces`. Any of the three may be NULL. The oldest
 * work makes way, so that the outcome fits in a host's value. The caller frees it. */
cubby_value *journal_merge(const cubby_value *journal, const cubby_value *gone,
                           const cubby_value *more, bool replaces);

/* The records by their events. The caller frees the object. */
cubby_value *journal_index(const cubby_value *journal);

#endif
