/* What a table holds in the place of ids that must be recognised and not read. */
#ifndef TOOLS_HOST_STORE_ID_DIGEST_H
#define TOOLS_HOST_STORE_ID_DIGEST_H

#include <cubby/value.h>

#define ID_DIGEST_CHARS 32

/* A string of hex digits. Any id may be NULL. Databases and boxes' names hold these, so the result
 * must never change. */
cubby_value *id_digest(const char *account, const char *one, const char *other);

#endif
