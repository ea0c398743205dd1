/* Credential rules: headers that the proxy adds to a box's HTTPS requests. Pure. No message here
 * ever quotes a header's value. */
#ifndef BOX_PROXY_RULES_H
#define BOX_PROXY_RULES_H

#include "box/proxy/address.h"
#include "box/proxy/message.h"

int rules_check(const cubby_value *rules, cubby_error *error);

/* Whether any rule has headers for `place`, so that its TLS must be opened. NULL is anywhere. */
bool rules_cover(const cubby_value *rules, const endpoint *place);

/* The headers, [{name, value}], of the first rule that matches; NULL if none does. */
const cubby_value *rules_headers_for(const cubby_value *rules, const endpoint *place,
                                     const message *request);

/* Sets the rules' stand-in variables in `environment`. */
void rules_add_environment(const cubby_value *rules, cubby_value *environment);

#endif
