/* Takes boxes out of a state folder's audit log, which a service may be writing. Calls block. */
#ifndef BOX_ENGINE_AUDIT_ERASE_H
#define BOX_ENGINE_AUDIT_ERASE_H

#include <cubby/value.h>

/* Each line of a box with one of these names keeps only its time, as the event "erased". */
int audit_erase(int state_fd, const char *door, const char *tenant, const cubby_value *names,
                cubby_error *error);

#endif
