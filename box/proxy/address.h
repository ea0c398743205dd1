/* Where a box wants to go, and whether an address is one that anybody may reach. Pure. */
#ifndef BOX_PROXY_ADDRESS_H
#define BOX_PROXY_ADDRESS_H

#include <cubby/buffer.h>
#include <sys/socket.h>

typedef struct ip_address {
    int family; /* AF_INET, AF_INET6, or 0 for none. */
    unsigned char bytes[16];
} ip_address;

typedef struct endpoint {
    char host[256];     /* Lower case, with no final dot and no brackets. */
    ip_address literal; /* If the host is an address. */
    uint16_t port;
} endpoint;

bool ip_parse(const char *text, ip_address *address);
ip_address ip_from_socket(const struct sockaddr *socket_address);
bool ip_within(const ip_address *address, const ip_address *network, unsigned bits);

/* Globally routable. No IPv6 form that wraps an IPv4 address is. */
bool ip_is_public(const ip_address *address);

/* A number from 0 to `most`, in plain digits. */
bool number_parse(cubby_text text, unsigned most, unsigned *number);

/* Reads HOST, HOST:PORT, [IPV6]:PORT or a bare IPv6 address. */
bool endpoint_parse(cubby_text text, uint16_t default_port, endpoint *parsed);
bool endpoint_equals(const endpoint *left, const endpoint *right);

/* HOST:PORT, for messages and for CONNECT. */
typedef struct endpoint_name {
    char text[272];
} endpoint_name;
endpoint_name endpoint_show(const endpoint *place);

#endif
