/* A line is overwritten where it is, and padded with spaces. The writer only appends, so the two
 * need no lock, and a crash loses no other line. */
#include "box/engine/audit_erase.h"

#include <cubby/encoding.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct wanted {
    const char *door, *tenant;
    const cubby_value *names;
} wanted;

static void file_clear(FILE **file) {
    if (*file) {
        (void)fclose(*file);
    }
}

static bool is_wanted(const wanted *boxes, const cubby_value *box) {
    bool is_named = false;
    for (size_t i = 0; i < cubby_count(boxes->names); i++) {
        is_named |= cubby_value_equals(cubby_get(box, "name"), cubby_at(boxes->names, i));
    }
    return is_named && cubby_text_equals(cubby_get_text(box, "door"), boxes->door) &&
           cubby_text_equals(cubby_get_text(box, "tenant"), boxes->tenant);
}

static int erase_in(int state_fd, const char *name, const wanted *boxes, cubby_error *error) {
    int fd = openat(state_fd, name, O_RDWR | O_CLOEXEC);
    CUBBY_CLEANUP(file_clear) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        int code = errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot open %s", name);
        cubby_fd_clear(&fd);
        return code;
    }
    CUBBY_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    off_t at = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0; at += size) {
        CUBBY_AUTO_VALUE cubby_value *record = NULL;
        cubby_json_parse((cubby_text){line, (size_t)size}, &record, NULL);
        if (!is_wanted(boxes, cubby_get(record, "box"))) {
            continue;
        }
        snprintf(line, (size_t)size, "{\"time_ms\":%lld,\"event\":\"erased\"}%*s",
                 (long long)cubby_get_int(record, "time_ms", 0), (int)size, "");
        if (pwrite(fd, line, (size_t)size - 1, at) != size - 1) {
            return cubby_fail_errno(error, "cannot write %s", name);
        }
    }
    return ferror(file) || fdatasync(fd) < 0 ? cubby_fail_errno(error, "cannot change %s", name)
                                             : 0;
}

/* In this order, so that a file which is renamed meanwhile is not missed. */
int audit_erase(int state_fd, const char *door, const char *tenant, const cubby_value *names,
                cubby_error *error) {
    const wanted boxes = {door, tenant, names};
    if (cubby_count(names) == 0) {
        return 0;
    }
    CUBBY_TRY(erase_in(state_fd, "audit.log", &boxes, error));
    return erase_in(state_fd, "audit.log.1", &boxes, error);
}
