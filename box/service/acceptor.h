/* Takes connections, and sorts each by its first request into a websocket or HTTP. */
#ifndef BOX_SERVICE_ACCEPTOR_H
#define BOX_SERVICE_ACCEPTOR_H

/* A thread's body, given the service. Returns when the service has drained. */
void *acceptor_run(void *user);

#endif
