/* Claims as locks on single bytes of one empty file, at an offset that the id's hash gives. */
#include "tools/host/store/claim.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#define OFFSET_DIGITS 15

int claim_take(int folder_fd, const char *id, int *fd, cubby_error *error) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_text_of(id));
    digest[OFFSET_DIGITS] = '\0';
    struct flock range = {.l_type = F_WRLCK, .l_start = strtoll(digest, NULL, 16), .l_len = 1};

    CUBBY_AUTO_CLOSE int file = openat(folder_fd, "claims", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) {
        return cubby_fail_errno(error, "cannot open chat/claims in the state folder");
    }
    if (fcntl(file, F_OFD_SETLK, &range) < 0) {
        return errno == EAGAIN || errno == EACCES
                   ? cubby_fail(error, CUBBY_BUSY, "%s is in use", id)
                   : cubby_fail_errno(error, "cannot lock chat/claims in the state folder");
    }
    *fd = cubby_fd_move(&file);
    return 0;
}

void claim_sweep(int folder_fd, int files_fd, void (*sweep)(void *user, const char *id),
                 void *user) {
    struct dirent **entries = NULL;
    int count = scandirat(files_fd, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        CUBBY_AUTO_CLOSE int claim = -1;
        if (strlen(entry->d_name) == CUBBY_UUID_SIZE - 1 &&
            claim_take(folder_fd, entry->d_name, &claim, NULL) == 0) {
            sweep(user, entry->d_name);
        }
    }
    free(entries);
}
