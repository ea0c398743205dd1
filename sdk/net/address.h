/* The addresses that users type: HOST:PORT, ws:// and wss:// URLs, and unix:PATH. Any thread. */
#ifndef SDK_NET_ADDRESS_H
#define SDK_NET_ADDRESS_H

#include <cubby/value.h>
#include <cubby/wait.h>
#include <netdb.h>

#define ADDRESS_UNIX_PREFIX "unix:"
#define ADDRESS_BY_DESCRIPTOR "/proc/self/fd/" /* Shortens a path that sockaddr_un cannot hold. */

typedef struct net_address {
    const char *unix_path; /* Points into the text. If set, host and port are empty. */
    char authority[272];   /* HOST:PORT as it was typed. */
    char host[256];        /* Without brackets. */
    char port[6];
    const char *target; /* A URL's path and query. Points into the text. */
    bool tls;
} net_address;

int address_parse_listen(const char *text, net_address *parsed, cubby_error *error);
int address_parse_url(const char *text, net_address *parsed, cubby_error *error);

/* Blocks for the resolver. */
#define AUTO_ADDRESSES CUBBY_CLEANUP(addresses_clear)
int address_resolve(const char *host, const char *port, struct addrinfo **found,
                    cubby_error *error);
void addresses_clear(struct addrinfo **found);

/* Gives a TCP connection that does not block and sends without delay. */
int address_connect(const struct addrinfo *address, cubby_wait wait, int *fd, cubby_error *error);

#endif
