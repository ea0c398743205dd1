/* What the owner of a state folder and the commands that join it agree on. */
#ifndef BOX_NATIVE_OWNER_H
#define BOX_NATIVE_OWNER_H

#include "box/native/actions.h"
#include "box/native/door.h"

#define OWNER_SOCKET "owner.sock"
#define OWNER_TOKEN "owner.token"
#define OWNER_TOKEN_SIZE 65

/* For calls from the owner's own process. */
const native_service *native_door_service(const native_door *door);

#endif
