/* The files that a user names for a message. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_ATTACH_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_ATTACH_H

#include <cubby/value.h>

/* Adds the file at `path`, which may be a pipe, to an array of attachments. */
int attach_file(cubby_value *attachments, const char *path, cubby_error *error);

/* The paths that the words after /attach name, as an array. */
cubby_value *attach_paths(cubby_text typed);

#endif
