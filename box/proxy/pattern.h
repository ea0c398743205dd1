/* Lists of host patterns, as box/proxy/proxy.h describes them. Pure. A list is an array of
 * strings, read on each use: that costs far less than the connection that it decides. */
#ifndef BOX_PROXY_PATTERN_H
#define BOX_PROXY_PATTERN_H

#include "box/proxy/address.h"

#include <cubby/value.h>

#define MAX_PATTERNS 1000

/* NULL and null are empty lists. An error names `what` and the pattern. */
int patterns_check(const cubby_value *list, const char *what, cubby_error *error);

typedef enum pattern_match {
    MATCH_NONE,
    MATCH_UNKNOWN, /* A regex ran past its limit. */
    MATCH_HOST,
    MATCH_HOST_AND_PORT,
} pattern_match;

/* The best match. IP and CIDR patterns are held against `address`, the rest against the name. */
pattern_match patterns_match(const cubby_value *list, const endpoint *place,
                             const ip_address *address);

#endif
