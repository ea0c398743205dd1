/* The box's own programs, for jobs that a static init cannot do itself. */
#ifndef BOX_INIT_FILES_PROGRAM_H
#define BOX_INIT_FILES_PROGRAM_H

#include <sys/types.h>

/* Starts shell text with $1 and $2, which may be NULL, and three standard streams. -1 on failure.
 */
pid_t program_start(const char *script, const char *first, const char *second,
                    const int streams[3]);

/* Its exit status, or -1 if it did not start or was killed. */
int program_wait(pid_t pid);

#endif
