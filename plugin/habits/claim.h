/* What an answer says of files. Pure. */
#ifndef PLUGIN_HABITS_CLAIM_H
#define PLUGIN_HABITS_CLAIM_H

#include <cubby/value.h>

#define CLAIM_MAX_NAMES 20

/* Whether it says that a file is here, attached or saved, or links to one in the box. `worked`
 * is whether the run has made a call that could write a file. */
bool claim_is_made(cubby_text answer, bool worked);

/* The first files that it names outside code blocks, as it writes them. The caller frees the list.
 */
cubby_value *claim_names(cubby_text answer);

/* Whether a name is that of something to look at or open, as opposed to a program's source. */
bool claim_is_document(const char *name);

#endif
