/* The start of the SHA-256 of the ids as a JSON list. */
#include "tools/host/store/id_digest.h"

#include <cubby/encoding.h>

cubby_value *id_digest(const char *account, const char *one, const char *other) {
    CUBBY_AUTO_VALUE cubby_value *parts =
        CUBBY_ARRAY_OF(cubby_string(account), cubby_string(one), cubby_string(other));
    CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(parts);
    char hex[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(hex, cubby_as_text(text));
    return cubby_string_text((cubby_text){hex, ID_DIGEST_CHARS});
}
