/* The audit log: a line of JSON for each thing that ran, in the state folder's audit.log. When
 * that is full it replaces audit.log.1. Any thread. */
#ifndef BOX_SERVICE_AUDIT_H
#define BOX_SERVICE_AUDIT_H

#include <cubby/value.h>

typedef struct audit audit;

/* The two files together stay within `max_bytes`. NULL without memory. */
audit *audit_new(int64_t max_bytes);
void audit_free(audit *log);

/* Starts writing; earlier records are dropped. The members of `secrets` are masked, as is
 * whatever in a command has the look of a password. */
int audit_start(audit *log, int state_fd, const cubby_value *secrets, cubby_error *error);

/* Fits engine_settings.audit, with the log as its `user`. */
void audit_record(void *user, const cubby_value *record);

#endif
