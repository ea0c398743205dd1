/* Where a box wants to go. Pure. */
#ifndef BOX_PROXY_ADDRESS_H
#define BOX_PROXY_ADDRESS_H

#include "system/ip.h"

#include <cubby/buffer.h>

typedef struct endpoint {
    char host[256];     /* Lower case, with no final dot and no brackets. */
    ip_address literal; /* If the host is an address. */
    uint16_t port;
} endpoint;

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
