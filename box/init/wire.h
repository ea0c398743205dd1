/* Messages between the engine and the programs in a box, over SOCK_SEQPACKET sockets. A packet is
 * {version, kind, flags, 0, id in 4 bytes} and then a msgpack object, with descriptors beside it.
 * A reply carries its request's id.
 *
 * On a box's control socket:
 *   LAUNCH   {argv, stage, join, cgroup, ...}, read before bubblewrap runs; see launch.h
 *   READY    from the init, with its /proc
 *   KEEPER   with a socket, which a new keeper then serves
 *   LISTEN   {port}, with a socket for the answer: LISTENING with the listener, or FAILED
 *   SOCKET   likewise: SOCKET with an unused TCP socket of the box's network, or FAILED
 * On a keeper's socket, where the end of input kills everything beneath that keeper:
 *   SPAWN    see child.h; answered by STARTED {pid, keeper}, with a terminal's master, or FAILED
 *   SIGNAL   {signal}
 *   ENDED    {code, alone, peak_kib}; a keeper that is alone takes another SPAWN
 *   SWEPT    {unread}, from the init: the keeper and all beneath it are gone
 * FAILED is {errno, step}. */
#ifndef BOX_INIT_WIRE_H
#define BOX_INIT_WIRE_H

#include <cubby/value.h>

#define WIRE_VERSION 1
#define WIRE_MAX_FDS 160
#define WIRE_MAX_BODY_BYTES ((size_t)4 << 20)

typedef enum wire_kind {
    WIRE_LAUNCH = 1,
    WIRE_READY,
    WIRE_KEEPER,
    WIRE_LISTEN,
    WIRE_LISTENING,
    WIRE_SPAWN,
    WIRE_STARTED,
    WIRE_SIGNAL,
    WIRE_ENDED,
    WIRE_SWEPT,
    WIRE_FAILED,
    WIRE_SOCKET,
    WIRE_KIND_COUNT,
} wire_kind;

typedef struct wire_message {
    wire_kind kind;
    uint32_t id;
    cubby_value *body; /* An object, or NULL. */
    int fds[WIRE_MAX_FDS];
    size_t fd_count;
} wire_message;

#define AUTO_MESSAGE CUBBY_CLEANUP(wire_message_clear)
void wire_message_clear(wire_message *message);

/* Parses one packet, whatever its bytes, into kind, id and body. Pure. */
int wire_parse(cubby_text packet, wire_message *message, cubby_error *error);

/* Never blocks: CUBBY_BUSY if the peer is not reading, CUBBY_DISCONNECTED if it has gone. A body
 * too large for a packet travels in a file. `body` may be NULL; it and `fds` are borrowed. */
int wire_send(int socket, wire_kind kind, uint32_t id, const cubby_value *body, const int *fds,
              size_t fd_count, cubby_error *error);
void wire_send_failure(int socket, uint32_t id, int number, const char *step);

/* Inside a box: blocks for the engine's next message. CUBBY_DISCONNECTED at the end. */
int wire_receive_request(int socket, wire_message *message, cubby_error *error);

/* In the engine, which trusts no reply: takes only a small packet with at most one descriptor,
 * and gives CUBBY_BUSY when none is waiting. */
int wire_receive_reply(int socket, wire_message *message, cubby_error *error);

/* A file in memory that holds `bytes`, read from its start. */
int wire_file_of(cubby_text bytes, int *fd, cubby_error *error);

/* A NULL-terminated list that borrows an array's strings or bytes; free() it. */
char **wire_strings(const cubby_value *array);

#endif
