/* What the owner of a state folder and the commands that join it agree on.
 *
 * An owner that lives only for its clients holds an exclusive flock on OWNER_TOKEN until it exits.
 * A client of such an owner ends with the action OWNER_LEAVE, whose reply is {last}. After the last
 * has left, nobody is let in, so that client can wait on the lock until the owner has gone. */
#ifndef BOX_API_OWNER_H
#define BOX_API_OWNER_H

#include "box/api/actions.h"
#include "box/api/server.h"

#define OWNER_SOCKET "owner.sock"
#define OWNER_TOKEN "owner.token"
#define OWNER_TOKEN_SIZE 65
#define OWNER_LEAVE "leave"

/* For calls from the owner's own process. */
const api_service *api_server_service(const api_server *server);

/* Makes this an owner that lives only for its clients. Gives a flag, owned by the server, that is
 * set when the last has left; or NULL if the server has no socket, so that nobody can join. */
cubby_cancel *api_server_live_for_clients(api_server *server);

#endif
