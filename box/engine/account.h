/* Whom boxes run as on the host. */
#ifndef BOX_ENGINE_ACCOUNT_H
#define BOX_ENGINE_ACCOUNT_H

#include "box/engine/settings.h"

typedef struct account {
    uid_t uid;
    gid_t gid;
} account;

/* An ordinary user's boxes run as that user. Root's run as the settings say, else as the owner of
 * the folder of boxes, else as an unused uid; and that folder is given to them. */
int account_choose(const engine_settings *settings, int boxes_fd, account *chosen,
                   cubby_error *error);

#endif
