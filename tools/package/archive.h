/* Zip archives in memory, as {path: bytes}. Pure functions that touch no file, for any thread. */
#ifndef TOOLS_PACKAGE_ARCHIVE_H
#define TOOLS_PACKAGE_ARCHIVE_H

#include <cubby/value.h>

/* LangBot's installer has the same limits. */
#define ARCHIVE_MAX_ENTRIES 512
#define ARCHIVE_MAX_FILE_BYTES ((size_t)16 << 20)
#define ARCHIVE_MAX_BYTES ((size_t)64 << 20) /* Both packed and unpacked. */
#define ARCHIVE_MAX_RATIO 100
#define ARCHIVE_MAX_PATH_BYTES 255

/* Unpacks untrusted bytes. Gives only regular files whose paths stay inside one folder and hold
 * just ASCII letters, digits and "._+-". An error names the entry at fault. */
int archive_read(cubby_text bytes, cubby_value **files, cubby_error *error);

/* Appends an archive that depends on nothing but `files` and their order. */
int archive_write(const cubby_value *files, cubby_buffer *out, cubby_error *error);

#endif
