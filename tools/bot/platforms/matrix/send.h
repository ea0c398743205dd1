/* The way out, as in a platform. `user` is a `matrix`. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_SEND_H
#define TOOLS_BOT_PLATFORMS_MATRIX_SEND_H

#include "tools/host/platform.h"

/* It is `edit` too. */
int matrix_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);
int matrix_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);
void matrix_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait);

#endif
