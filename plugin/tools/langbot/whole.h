/* Gets more out of LangBot's `exec` than the 4,000 characters that it passes on of each stream.
 * Bytes travel as base64 in pieces that fit, several at a time. The calls block. */
#ifndef PLUGIN_TOOLS_LANGBOT_WHOLE_H
#define PLUGIN_TOOLS_LANGBOT_WHOLE_H

#include "plugin/tools/sandbox.h"

/* Runs a POSIX shell script, and appends all that it prints, which may be any bytes. More than
 * `max_bytes` is CUBBY_TOO_LARGE. `result` is that of `exec`, for `ok`, `exit_code` and `stderr`.
 */
int langbot_whole_take(struct sandbox *sandbox, cubby_buffer *script, int timeout_sec,
                       size_t max_bytes, cubby_buffer *out, cubby_value **result,
                       cubby_error *error);

/* Appends `size` bytes, from `offset` on, of what the shell command `source` prints, or fewer if it
 * ends sooner. The command runs once for each piece, and must print the same each time. */
int langbot_whole_fetch(struct sandbox *sandbox, const char *source, size_t offset, size_t size,
                        cubby_buffer *out, cubby_error *error);

/* How much one call of `exec` brings. */
#define LANGBOT_WHOLE_CALL_BYTES ((size_t)5700)

/* For a script that keeps its own answer in a file. `printed` is a line with the answer's size and
 * the file's path, and then the answer's start in base64. The file is removed if it was needed. */
int langbot_whole_collect(struct sandbox *sandbox, cubby_text printed, size_t max_bytes,
                          cubby_buffer *out, cubby_error *error);

#endif
