/* What a command from LangBot is for, as the audit log says it. Cubby's agent wraps a model's
 * command in a long script, and the log should have the command. Pure. */
#ifndef BOX_DOORS_LANGBOT_PURPOSE_H
#define BOX_DOORS_LANGBOT_PURPOSE_H

#include <cubby/value.h>

/* {purpose, command} of a BoxSpec. `purpose` is a tool's name, or "housekeeping". `command` is
 * absent if the script is all there is to show. Use it only for a box that the agent has named:
 * another agent's model writes the whole script, and could dress it as anything. */
cubby_value *purpose_of(const cubby_value *spec);

#endif
