/* The boxes' /etc: a folder of ours in the state folder, with copies of a few harmless files of the
 * machine. The machine's own is never shown, since it holds accounts, keys and mirrors' passwords.
 */
#ifndef BOX_ENGINE_ETC_H
#define BOX_ENGINE_ETC_H

#include <cubby/value.h>

#define ETC_ZONES "/usr/share/zoneinfo"

/* The folder below it that is first on every PYTHONPATH. */
#define ETC_PYTHON "cubby/python"

/* The service's time zone, as TZ gives it to a box. */
typedef struct etc_zone {
    char name[256]; /* A name or a rule. Empty if only the folder's `localtime` describes it. */
    bool is_chosen; /* The service has TZ set. */
} etc_zone;

/* Brings the folder up to date, and opens it. */
int etc_open(int state_fd, int *fd, etc_zone *zone, cubby_error *error);

/* The paths of the machine's folders to show read-only beside it, with their mount points made. */
cubby_value *etc_shared_folders(int etc_fd);

#endif
