/* Goes through the open files of every process in a sandbox. */
#include "box/engine/unnamed.h"

#include "box/init/census.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MAX_DESCRIPTORS 65536 /* Looked at in one call. */
#define MEMORY_FILE "/memfd:"

typedef struct open_file {
    bool in_memory;
    ino_t inode;
    int64_t bytes;
} open_file;

static int by_identity(const void *first, const void *second) {
    const open_file *left = first, *right = second;
    if (left->in_memory != right->in_memory) {
        return left->in_memory - right->in_memory;
    }
    return (left->inode > right->inode) - (left->inode < right->inode);
}

static void files_gather(int proc_fd, pid_t pid, dev_t disk, size_t *budget, cubby_buffer *found) {
    char path[32];
    snprintf(path, sizeof path, "%d/fd", pid);
    int fd = openat(proc_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        cubby_fd_clear(&fd);
        return;
    }
    for (const struct dirent *item; *budget > 0 && (item = readdir(folder)); --*budget) {
        struct stat status;
        if (fstatat(fd, item->d_name, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
            status.st_nlink > 0) {
            continue;
        }
        char name[sizeof MEMORY_FILE] = "";
        bool in_memory = readlinkat(fd, item->d_name, name, sizeof name - 1) > 0 &&
                         strcmp(name, MEMORY_FILE) == 0;
        if (in_memory || status.st_dev == disk) {
            open_file file = {in_memory, status.st_ino, status.st_blocks * 512};
            cubby_buffer_append(found, &file, sizeof file);
        }
    }
    closedir(folder);
}

static int64_t shared_memory_bytes(int proc_fd, pid_t pid) {
    char path[48];
    snprintf(path, sizeof path, "%d/root/dev/shm", pid);
    CUBBY_AUTO_CLOSE int fd = openat(proc_fd, path, O_PATH | O_CLOEXEC);
    struct statvfs usage;
    return fstatvfs(fd, &usage) < 0 ? 0
                                    : (int64_t)((usage.f_blocks - usage.f_bfree) * usage.f_frsize);
}

unnamed_size unnamed_files_measure(int proc_fd, int disk_fd) {
    unnamed_size size = {0};
    struct stat disk = {0};
    fstat(disk_fd, &disk);
    AUTO_CENSUS census all = {0};
    census_take(proc_fd, &all);
    CUBBY_AUTO_BUFFER cubby_buffer found = cubby_buffer_init(MAX_DESCRIPTORS * sizeof(open_file));
    size_t budget = MAX_DESCRIPTORS;
    for (size_t i = 0; i < all.count; i++) {
        if (census_is_command(&all.entries[i])) {
            files_gather(proc_fd, all.entries[i].pid, disk.st_dev, &budget, &found);
            if (size.memory_bytes == 0) {
                size.memory_bytes = shared_memory_bytes(proc_fd, all.entries[i].pid);
            }
        }
    }
    open_file *files = (open_file *)(void *)found.data;
    size_t count = found.size / sizeof *files;
    if (count > 0) {
        qsort(files, count, sizeof *files, by_identity);
    }
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_identity(&files[i - 1], &files[i]) != 0) {
            *(files[i].in_memory ? &size.memory_bytes : &size.disk_bytes) += files[i].bytes;
        }
    }
    return size;
}
