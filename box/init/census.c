/* Reads /proc. A process chooses its own name, so nothing before the last ')' is parsed. */
#include "box/init/census.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#define MAX_CENSUS_BYTES ((size_t)64 << 20)

/* Columns of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_TERMINAL = 7,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    STAT_THREADS = 20,
    STAT_RESIDENT = 24,
};

bool kernel_file_read(int dir_fd, const char *path, char *text, size_t size) {
    CUBBY_AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, text, size - 1);
    text[count < 0 ? 0 : count] = '\0';
    return count >= 0;
}

bool kernel_file_write(int dir_fd, const char *path, const char *text) {
    CUBBY_AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

int64_t kernel_text_number(const char *text, const char *label) {
    for (const char *line = text; *line; line = strchrnul(line, '\n'), line += *line != '\0') {
        if (strncmp(line, label, strlen(label)) == 0) {
            return strtoll(line + strlen(label), NULL, 10);
        }
    }
    return 0;
}

int64_t kernel_file_number(int dir_fd, const char *path, const char *label) {
    char text[4096];
    kernel_file_read(dir_fd, path, text, sizeof text);
    return kernel_text_number(text, label);
}

static bool entry_read(int proc_fd, pid_t pid, census_entry *entry) {
    char path[32], text[1024];
    snprintf(path, sizeof path, "%d/stat", pid);
    kernel_file_read(proc_fd, path, text, sizeof text);
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < 4) {
        return false;
    }
    *entry = (census_entry){.pid = pid, .state = at[2]};
    at += 3;
    int64_t columns[STAT_RESIDENT + 1];
    for (int i = STAT_PARENT; i <= STAT_RESIDENT; i++) {
        columns[i] = strtoll(at, &at, 10);
    }
    entry->parent = (pid_t)columns[STAT_PARENT];
    entry->group = (pid_t)columns[STAT_GROUP];
    entry->has_terminal = columns[STAT_TERMINAL] != 0;
    entry->threads = columns[STAT_THREADS];
    entry->resident_bytes = columns[STAT_RESIDENT] * sysconf(_SC_PAGESIZE);
    for (int i = STAT_FIRST_TIME; i <= STAT_LAST_TIME; i++) {
        entry->cpu_ms += columns[i] * 1000 / sysconf(_SC_CLK_TCK);
    }
    return true;
}

bool census_take(int proc_fd, census *census) {
    CUBBY_AUTO_CLOSE int fd = openat(proc_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        return false;
    }
    fd = -1;
    cubby_buffer found = cubby_buffer_init(MAX_CENSUS_BYTES);
    for (const struct dirent *item; (item = readdir(folder));) {
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
        census_entry entry;
        if (pid > 0 && entry_read(proc_fd, pid, &entry)) {
            cubby_buffer_append(&found, &entry, sizeof entry);
        }
    }
    closedir(folder);
    census->entries = (census_entry *)(void *)found.data;
    census->count = found.size / sizeof(census_entry);
    return found.failure == 0;
}

void census_clear(census *census) {
    free(CUBBY_MOVE(census->entries));
    census->count = 0;
}

static int by_pid(const void *pid, const void *entry) {
    return *(const pid_t *)pid - ((const census_entry *)entry)->pid;
}

const census_entry *census_find(const census *census, pid_t pid) {
    return census->count
               ? bsearch(&pid, census->entries, census->count, sizeof(census_entry), by_pid)
               : NULL;
}

int64_t census_cpu_ms(const census *census) {
    int64_t sum_ms = 0;
    for (size_t i = 0; i < census->count; i++) {
        sum_ms += census->entries[i].cpu_ms;
    }
    return sum_ms;
}

bool census_is_command(const census_entry *entry) {
    return entry->pid != 1 && entry->parent != 1;
}

void census_signal(int proc_fd, pid_t pid, int signal) {
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    CUBBY_AUTO_CLOSE int fd = openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0);
    }
}
