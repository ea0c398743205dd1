/* A keeper is a child of the init that runs one command at a time for the engine. It is a
 * subreaper, so all that the command starts stays beneath it, setsid or not. */
#ifndef BOX_INIT_KEEPER_H
#define BOX_INIT_KEEPER_H

/* Serves `socket`, with all signals blocked. Returns 0 only if it leaves no child behind. */
int keeper_main(int socket);

#endif
