/* A client's proxy_config, as it is kept, shown and enforced. The kept form holds opaque values.
 * Any thread. */
#ifndef BOX_DOORS_LANGSMITH_EGRESS_H
#define BOX_DOORS_LANGSMITH_EGRESS_H

#include <cubby/value.h>

/* Adds a line to `problems` for each of the operator's workspace secrets that is unfit. */
void egress_secrets_check(cubby_value *problems);

/* Checks a proxy_config and gives its kept form. An opaque header with no value takes the one that
 * `earlier` has under the same rule and header names. */
int egress_accept(const cubby_value *given, const cubby_value *earlier, cubby_value **kept,
                  cubby_error *error);

/* Without opaque values. */
cubby_value *egress_show(const cubby_value *kept);

/* The proxy's policy for a box, which opens nothing that the operator's `ceiling` does not. A
 * header whose workspace secret is no longer set is left out. `kept` may be NULL. */
cubby_value *egress_policy(const cubby_value *kept, const cubby_value *ceiling);

#endif
