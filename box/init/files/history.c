/* An edit is a file named NUMBER-PATHDIGEST: a header, then only the bytes that it replaced. */
#include "box/init/files/history.h"

#include "box/init/files/place.h"
#include "box/init/files/splice.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define FOLDER "/home/box/.cache/cubby-undo"
#define FORMAT_VERSION 1
#define MAX_EDITS 100
#define MAX_BYTES ((off_t)32 << 20)
#define MAX_LISTED 10000

typedef struct header {
    uint64_t version, existed, digest_after, added_start, added_end;
} header;

/* FNV-1a. It guards against accidents: the box could as well change the file itself. */
static uint64_t digest_of(cubby_text text) {
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t i = 0; i < text.size; i++) {
        digest = (digest ^ (unsigned char)text.data[i]) * 0x100000001b3;
    }
    return digest;
}

typedef struct suffix {
    char text[18];
} suffix;

static suffix suffix_of(const char *path) {
    CUBBY_AUTO_FREE char *real = realpath(path, NULL);
    suffix made;
    (void)snprintf(made.text, sizeof made.text, "-%016" PRIx64,
                   digest_of(cubby_text_of(real ? real : path)));
    return made;
}

int history_lock(void) {
    int fd = -1;
    if (folder_open_made(AT_FDCWD, FOLDER, 0700, &fd, NULL) == 0) {
        flock(fd, LOCK_EX);
    }
    return fd;
}

static void forget_oldest(int folder_fd, const cubby_value *names, off_t bytes) {
    for (size_t kept = 1; kept <= cubby_count(names); kept++) {
        const char *name = cubby_as_text(cubby_at(names, cubby_count(names) - kept)).data;
        struct stat status;
        bytes += fstatat(folder_fd, name, &status, 0) == 0 ? status.st_size : 0;
        if (kept >= MAX_EDITS || bytes > MAX_BYTES) {
            unlinkat(folder_fd, name, 0);
        }
    }
}

bool history_add(const char *path, const cubby_text *before, cubby_text after) {
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    CUBBY_AUTO_CLOSE int folder_fd = open(FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place_list(FOLDER, MAX_LISTED, &names) < 0) {
        return false;
    }
    cubby_text old = before ? *before : cubby_text_of("");
    span removed;
    span added;
    spans_that_differ(old, after, &removed, &added);
    cubby_text replaced = {old.data + removed.start, removed.end - removed.start};
    forget_oldest(folder_fd, names, (off_t)replaced.size);

    const char *last = cubby_as_text(cubby_at(names, cubby_count(names) - 1)).data;
    char name[64];
    (void)snprintf(name, sizeof name, "%020llu%s", strtoull(last, NULL, 10) + 1,
                   suffix_of(path).text);
    header head = {FORMAT_VERSION, before != NULL, digest_of(after), added.start, added.end};
    CUBBY_AUTO_CLOSE int fd = openat(folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    char draft[32];
    (void)snprintf(draft, sizeof draft, "/proc/self/fd/%d", fd);
    return write(fd, &head, sizeof head) == sizeof head &&
           fd_write_all(fd, replaced, cubby_wait_forever(), "the record", NULL) == 0 &&
           linkat(AT_FDCWD, draft, folder_fd, name, AT_SYMLINK_FOLLOW) == 0;
}

static int find_last(const char *path, history_entry *entry, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    (void)place_list(FOLDER, MAX_LISTED, &names);
    suffix wanted = suffix_of(path);
    for (size_t i = cubby_count(names); i > 0; i--) {
        cubby_text name = cubby_as_text(cubby_at(names, i - 1));
        if (cubby_text_ends_with(name, wanted.text)) {
            (void)snprintf(entry->path, sizeof entry->path, FOLDER "/%.64s", name.data);
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "there is no edit of %s to undo", path);
}

int history_recall(const char *path, cubby_text now, cubby_buffer *before, history_entry *entry,
                   cubby_error *error) {
    CUBBY_TRY(find_last(path, entry, error));
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    CUBBY_TRY(place_open_file(entry->path, 0, &fd, &status, error));
    header head;
    if (read(fd, &head, sizeof head) != sizeof head || head.version != FORMAT_VERSION) {
        return cubby_fail(error, CUBBY_INVALID, "%s is damaged, or from a newer Cubby",
                          entry->path);
    }
    if (head.digest_after != digest_of(now) || head.added_start > head.added_end ||
        head.added_end > now.size) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s has changed since its last edit, and an undo would lose that", path);
    }
    entry->existed = head.existed;
    cubby_buffer_append(before, now.data, head.added_start);
    CUBBY_TRY(fd_read_all(fd, before, cubby_wait_forever(), entry->path, error));
    cubby_buffer_append(before, now.data + head.added_end, now.size - head.added_end);
    return cubby_buffer_check(before, "the earlier file", error);
}
