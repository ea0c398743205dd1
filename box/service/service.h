/* The box service: an engine, and every door on one port. */
#ifndef BOX_SERVICE_SERVICE_H
#define BOX_SERVICE_SERVICE_H

#include "box/service/settings.h"

#include <cubby/wait.h>

typedef struct service service;

/* Adds a line to the array `problems` for each bad setting or token that shows without starting. */
void service_check(const service_settings *settings, cubby_value *problems);

/* Starts serving on threads of its own, with tokens from the environment. If it cannot, it adds a
 * line to `problems` for each reason that it finds. CUBBY_INVALID if a setting is to blame. */
int service_open(const service_settings *settings, service **opened, cubby_value *problems);

/* Appends the address that it listens on. */
int service_address(const service *served, cubby_buffer *out, cubby_error *error);

/* Refuses new work, waits for calls in flight until `wait` ends, stops every box, and frees. */
void service_close(service *served, cubby_wait wait);

#endif
