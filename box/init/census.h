/* The processes of one box, read from its /proc. Used by the init from inside, and by the engine's
 * watchdog from outside. */
#ifndef BOX_INIT_CENSUS_H
#define BOX_INIT_CENSUS_H

#include <cubby/buffer.h>
#include <sys/types.h>

typedef struct census_entry {
    pid_t pid, parent, group;
    char state; /* As ps shows it. */
    bool has_terminal;
    int64_t threads;
    int64_t cpu_ms; /* With the children that it has reaped. */
    int64_t resident_bytes;
} census_entry;

typedef struct census {
    census_entry *entries; /* By pid. */
    size_t count;
} census;

#define AUTO_CENSUS CUBBY_CLEANUP(census_clear)
void census_clear(census *census);

/* Adds to an empty census. False if /proc cannot be read. */
bool census_take(int proc_fd, census *census);

const census_entry *census_find(const census *census, pid_t pid);

int64_t census_cpu_ms(const census *census);

/* False for the init and its keepers. */
bool census_is_command(const census_entry *entry);

/* Signals a process by its number inside the box, from either side. */
void census_signal(int proc_fd, pid_t pid, int signal);

/* Reads a small file of the kernel's into `text`, NUL-terminated. */
bool kernel_file_read(int dir_fd, const char *path, char *text, size_t size);
bool kernel_file_write(int dir_fd, const char *path, const char *text);

/* The number after `label` at the start of a line of such a file, or 0. */
int64_t kernel_file_number(int dir_fd, const char *path, const char *label);
int64_t kernel_text_number(const char *text, const char *label);

#endif
