/* The disk's free space and inodes, and the lines that are drawn around the floor. */
#include "box/engine/state.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#define UNBOUNDED (INT64_MAX / 4)
#define BYTES_PER_INODE 16384 /* As ext4 is made by default. */

/* The lines lie no further from a higher floor than from the default one. */
#define WIDEST_SPAN_BYTES ((int64_t)512 << 20)

disk_reading disk_read(int folder_fd, int64_t min_free_bytes) {
    struct statvfs found = {0};
    fstatvfs(folder_fd, &found);
    disk_reading disk = {
        .free = {{found.f_blocks ? (int64_t)(found.f_bavail * found.f_frsize) : UNBOUNDED,
                  found.f_files ? (int64_t)MIN(found.f_favail, UNBOUNDED) : UNBOUNDED}},
        .floor = {{min_free_bytes,
                   (int64_t)MIN((uint64_t)min_free_bytes / BYTES_PER_INODE, found.f_files / 4)}},
    };
    const disk_amount widest = {{WIDEST_SPAN_BYTES, WIDEST_SPAN_BYTES / BYTES_PER_INODE}};
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        int64_t floor = disk.floor.of[i], span = MIN(floor, widest.of[i]), left = disk.free.of[i];
        disk.low.of[i] = floor + span / 8;
        disk.full.of[i] = floor - span / 2;
        disk.small.of[i] = span / 16;
        disk_level level = left < disk.low.of[i] ? DISK_LOW : DISK_AMPLE;
        disk.level = left < disk.full.of[i] ? DISK_FULL : MAX(level, disk.level);
    }
    return disk;
}

void disk_describe(const disk_reading *disk, char text[DISK_TEXT_SIZE]) {
    static const char *const consequences[] = {
        [DISK_AMPLE] = "every box may write",
        [DISK_LOW] = "that is at --min-free-disk, so only small boxes may grow",
        [DISK_FULL] = "that is far below --min-free-disk, so no box may write and none is made",
    };
    char inodes[48] = "";
    if (disk->free.of[DISK_ENTRIES] < UNBOUNDED) {
        snprintf(inodes, sizeof inodes, " and %lld inodes", (long long)disk->free.of[DISK_ENTRIES]);
    }
    snprintf(text, DISK_TEXT_SIZE, "the state folder's disk has %lld MiB%s free; %s%s",
             (long long)(disk->free.of[DISK_BYTES] >> 20), inodes, consequences[disk->level],
             disk->level
                 ? "; free some, or see the boxes' sizes with `cubby box ls` and delete one "
                   "with `cubby box rm`"
                 : "");
}
