/* What the two transports' messages have in common. */
#ifndef BOX_DOORS_LANGSMITH_EXECUTE_H
#define BOX_DOORS_LANGSMITH_EXECUTE_H

#include "box/doors/langsmith/call.h"

typedef enum exec_transport {
    EXEC_EVENTS,
    EXEC_SOCKET,
} exec_transport;

/* Holds the command that `message` describes in the call's box, starting it unless its id is
 * known, and gives the `started` message. A failure sets the call's status and error type. */
int execute_start(api_call *call, const cubby_value *message, exec_transport transport,
                  command_hold *hold, cubby_value **started, cubby_error *error);

/* The same for a message with a `command_id` and, perhaps, offsets. `started` may be NULL. */
int execute_attach(api_call *call, const cubby_value *message, command_hold *hold,
                   cubby_value **started, cubby_error *error);

/* Gives the last message of a command that has ended, and its type: "exit" or "error". */
cubby_value *execute_ending(const process_status *status, const char **type);

cubby_value *execute_error(const char *error_type, const char *message);

#endif
