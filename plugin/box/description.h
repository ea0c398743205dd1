/* What the model is told of its box: software, network, memory and time limits.
 *
 * It comes from a survey, one command in the box, which is kept in the host's state. A run makes a
 * new one only if it has a box anyway, and the last one is old or software may have changed. The
 * text holds numbers and our own words, and nothing that a box wrote. */
#ifndef PLUGIN_BOX_DESCRIPTION_H
#define PLUGIN_BOX_DESCRIPTION_H

#include "plugin/box/box.h"

/* Puts the description in `*text`, in place of what is there; a run that may have no box gets
 * none. `calls` are the model's tool calls that have just run, if any. Blocks if a survey is due.
 */
void description_update(struct box *box, const cubby_value *calls, cubby_value **text);

#endif
