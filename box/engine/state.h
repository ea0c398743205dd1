/* What others may ask about a state folder that they do not own. Any thread. */
#ifndef BOX_ENGINE_STATE_H
#define BOX_ENGINE_STATE_H

#include "box/engine/settings.h"

#include <cubby/error.h>
#include <stdbool.h>

#define STATE_STORE "boxes.db"

/* A restore fills this folder, and then moves what it holds into place, the store last. */
#define STATE_RESTORE_DRAFT ".restoring"

bool state_is_half_restored(int state_fd);

/* CUBBY_UNAVAILABLE with the cure if it is, or if it has boxes and no store. */
int state_check_whole(int state_fd, const char *path, cubby_error *error);

/* Whom boxes run as on this machine. */
typedef struct account {
    uid_t uid;
    gid_t gid;
} account;

/* An ordinary user's boxes run as that user. Root's run as the settings say, else as the owner of
 * the folder of boxes, else as an unused uid; and that folder is given to them. */
int account_choose(const engine_settings *settings, int boxes_fd, account *chosen,
                   cubby_error *error);

/* How much room the disk has, against the floor that --min-free-disk sets. */
typedef enum disk_measure {
    DISK_BYTES,
    DISK_ENTRIES, /* Names in a box; inodes on the disk. */
    DISK_MEASURES,
} disk_measure;

typedef struct disk_amount {
    int64_t of[DISK_MEASURES];
} disk_amount;

typedef enum disk_level {
    DISK_AMPLE,
    DISK_LOW,  /* Boxes that are not small have only their margin. */
    DISK_FULL, /* No box may write, and none is made. */
} disk_level;

/* Large boxes are stopped a little above the floor, since a stop takes time. Small ones may go on
 * into its upper half, so that the boxes that filled the disk do not stop every chat. */
typedef struct disk_reading {
    disk_amount free, floor;
    disk_amount low, full; /* With less than this free, the disk has that level. */
    disk_amount small;     /* The most that a small box holds. */
    disk_level level;
} disk_reading;

disk_reading disk_read(int folder_fd, int64_t min_free_bytes);

#define DISK_TEXT_SIZE 320

/* For the operator: what is free, what follows from that, and the way out. */
void disk_describe(const disk_reading *disk, char text[DISK_TEXT_SIZE]);

#endif
