/* IP addresses, and whether one is an address that anybody may reach. Any thread. */
#ifndef SYSTEM_IP_H
#define SYSTEM_IP_H

#include <stdbool.h>
#include <sys/socket.h>

typedef struct ip_address {
    int family; /* AF_INET, AF_INET6, or 0 for none. */
    unsigned char bytes[16];
} ip_address;

bool ip_parse(const char *text, ip_address *address);
ip_address ip_from_socket(const struct sockaddr *socket_address);
bool ip_within(const ip_address *address, const ip_address *network, unsigned bits);

/* Globally routable. No IPv6 form that wraps an IPv4 address is. */
bool ip_is_public(const ip_address *address);

/* One of this machine's. If those cannot be listed, every address counts as its own. */
bool ip_is_own(const ip_address *address);

#endif
