/* Opens and lists a folder by descriptor. */
#include "box/doors/langbot/listing.h"

#include "box/tree/walk.h"

#include <dirent.h>
#include <fcntl.h>

enum {
    MAX_NAMES = 100000,
};

int listing_open(int parent_fd, const char *name) {
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

cubby_value *listing_read(int folder_fd) {
    cubby_value *names = cubby_array();
    CUBBY_AUTO_CLOSE int own = listing_open(folder_fd, ".");
    DIR *folder = own < 0 ? NULL : fdopendir(own);
    if (!folder) {
        return names;
    }
    own = -1;
    for (const struct dirent *entry; cubby_count(names) < MAX_NAMES && (entry = readdir(folder));) {
        if (walk_name_is_plain(entry->d_name)) {
            cubby_array_push_take(names, cubby_string(entry->d_name));
        }
    }
    closedir(folder);
    return names;
}
