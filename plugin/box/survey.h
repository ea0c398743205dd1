/* What a box has, as one command finds it. */
#ifndef PLUGIN_BOX_SURVEY_H
#define PLUGIN_BOX_SURVEY_H

#include "plugin/box/box.h"

/* All that a survey asks for, each list ending with NULL. With every name, the description must
 * still fit in 600 bytes. */
extern const char *const SURVEY_PROGRAMS[], *const SURVEY_PACKAGES[];

/* The latest survey, or NULL: {found, network, memory_mib?, inbox, time_s}. It is
 * borrowed. If the box is prepared and a new one is due, this makes and stores it first. */
const cubby_value *survey_latest(struct box *box, bool software_changed);

/* Starts one that is due, so that it runs beside other commands until survey_latest(). */
void survey_begin(struct box *box);

/* Whether it found one of the programs or packages. */
bool survey_found(const cubby_value *survey, const char *name);

#endif
