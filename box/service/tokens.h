/* The service's tokens: the operator's, which opens every door, and one for each door at most. */
#ifndef BOX_SERVICE_TOKENS_H
#define BOX_SERVICE_TOKENS_H

#include "box/service/settings.h"
#include <cubby/value.h>

/* The operator's key in a table of tokens; the others are doors' names. */
#define TOKENS_OPERATOR "*"

/* Reads CUBBY_TOKEN and each CUBBY_TOKEN_DOOR into {key: token}. Adds a line to `problems` for
 * each that is unfit. */
cubby_value *tokens_from_environment(const struct door *const *doors, cubby_value *problems);

/* If the table lacks the operator's token, takes it from the state folder, making it if need be. */
int tokens_complete(cubby_value *tokens, int state_fd, const char *state_dir, cubby_error *error);

#endif
