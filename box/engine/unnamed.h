/* Storage that no walk of a box's folders finds, and no process's size shows. */
#ifndef BOX_ENGINE_UNNAMED_H
#define BOX_ENGINE_UNNAMED_H

#include <stdint.h>

typedef struct unnamed_size {
    int64_t disk_bytes;   /* Deleted files that are still open. */
    int64_t memory_bytes; /* Open files of memfd_create(), and all of /dev/shm. */
} unnamed_size;

/* For the sandbox with this /proc. `disk_fd` is anything on the boxes' file system. */
unnamed_size unnamed_files_measure(int proc_fd, int disk_fd);

#endif
