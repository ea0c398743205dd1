/* What a turn's model is told of its scopes. Pure. */
#ifndef TOOLS_HOST_TURN_SCOPE_NOTES_H
#define TOOLS_HOST_TURN_SCOPE_NOTES_H

#include <cubby/value.h>

/* `given` has a scope's keys, and `withheld` the names of the sender's scopes that do not apply
 * here. No variable's or header's value is told. */
void scope_notes_add(cubby_value *notes, const cubby_value *given, const cubby_value *withheld);

#endif
