/* Values and bytes as text: JSON, base64, hex, digests and random ids. Any thread. */
#ifndef CUBBY_ENCODING_H
#define CUBBY_ENCODING_H

#include <cubby/value.h>

/* Parses one JSON document, within CUBBY_MAX_DEPTH and CUBBY_MAX_VALUES. An error names the
 * line and column. As Python peers need, NaN and Infinity become null, and lone surrogates and
 * broken UTF-8 become U+FFFD. An integer beyond 64 bits becomes a float. */
int cubby_json_parse(cubby_text text, cubby_value **value, cubby_error *error);

/* Appends compact JSON, or indented JSON, with non-ASCII kept as it is. */
int cubby_json_write(cubby_buffer *out, const cubby_value *value, cubby_error *error);
int cubby_json_write_indented(cubby_buffer *out, const cubby_value *value, cubby_error *error);

/* Compact JSON as a string value; a failed value if it cannot be written. */
cubby_value *cubby_json_string(const cubby_value *value);

/* These append, and return 0 or a code. Decoding skips white space and wants padding. */
int cubby_base64_encode(cubby_buffer *out, cubby_text bytes);
int cubby_base64_decode(cubby_buffer *out, cubby_text text, cubby_error *error);

/* Writes 2 * size lower-case digits and a NUL. */
void cubby_hex_encode(char *out, const void *bytes, size_t size);

#define CUBBY_SHA256_HEX_SIZE 65
void cubby_sha256_hex(char out[CUBBY_SHA256_HEX_SIZE], cubby_text bytes);

/* Fills `out` with size - 1 unguessable hex digits and a NUL. */
void cubby_random_hex(char *out, size_t size);

#define CUBBY_UUID_SIZE 37
void cubby_random_uuid(char out[CUBBY_UUID_SIZE]);

#endif
