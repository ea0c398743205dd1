/* One SHA-256 over the paths, sizes and contents of a backup's files. Blocks of zeros are left out,
 * so it does not depend on where a file has holes. One thread. */
#ifndef TOOLS_ADMIN_BACKUP_CHECKSUM_H
#define TOOLS_ADMIN_BACKUP_CHECKSUM_H

#include <cubby/encoding.h>
#include <sys/types.h>

typedef struct checksum checksum;

/* NULL if there is no memory. */
checksum *checksum_new(void);
void checksum_free(checksum *sum);

/* Begins a file. Its bytes follow in rising order, and those that are not given count as zeros. */
void checksum_begin_file(checksum *sum, const char *path, off_t size);
void checksum_add_bytes(checksum *sum, off_t offset, cubby_text bytes);

/* Both of those, for a file that no longer changes. Blocks. */
int checksum_add_file(checksum *sum, const char *path, int fd, off_t size, cubby_error *error);

/* Nothing may be added afterwards. */
void checksum_finish(checksum *sum, char hex[CUBBY_SHA256_HEX_SIZE]);

#endif
