/* Which of a run's events LangBot accepts. Pure functions, for any thread. */
#ifndef TOOLS_HOST_EVENT_CHECK_H
#define TOOLS_HOST_EVENT_CHECK_H

#include <cubby/value.h>

/* CUBBY_INVALID, naming the field, for an event that LangBot would drop. */
int event_check(const char *type, const cubby_value *data, cubby_error *error);

#endif
