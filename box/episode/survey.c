/* Each entry is {content, stamp}: what it holds, and the status that vouches for that. */
#include "box/episode/survey.h"

#include "box/episode/pool.h"
#include "box/tree/walk.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define PIECE_BYTES ((size_t)64 << 10)

/* A file that changed this recently could change again without its times showing it. */
#define UNSETTLED_MS 2000

typedef struct surveyor {
    const cubby_value *earlier;
    cubby_value *entries;
    cubby_buffer path; /* Of the folder that the walk is in. */
    cubby_wait wait;
    int64_t began_at_ms, bytes;
} surveyor;

static int too_much(cubby_error *error) {
    return cubby_fail(error, CUBBY_LIMIT,
                      "the work is over the limit of %d files, %lld MiB or %d bytes in a path",
                      SURVEY_MAX_ENTRIES, (long long)(MAX_WORK_BYTES >> 20), PATH_MAX);
}

/* Chains the digests of the pieces. A file that cannot be read has none; its mode shows that. */
static int file_digest(surveyor *self, const walk_entry *entry, char *digest, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd =
        openat(entry->folder_fd, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char piece[CUBBY_SHA256_HEX_SIZE + PIECE_BYTES];
    ssize_t count = 0;
    for (off_t at = 0; fd >= 0 && at < entry->status->st_size; at += count) {
        CUBBY_TRY(cubby_wait_check(self->wait, "reading the work", error));
        memcpy(piece, digest, CUBBY_SHA256_HEX_SIZE);
        count = pread(fd, piece + CUBBY_SHA256_HEX_SIZE, PIECE_BYTES, at);
        if (count <= 0) {
            break;
        }
        cubby_sha256_hex(digest, (cubby_text){piece, CUBBY_SHA256_HEX_SIZE + (size_t)count});
    }
    return 0;
}

static int entry_describe(surveyor *self, const walk_entry *entry, cubby_value **described,
                          cubby_error *error) {
    const struct stat *status = entry->status;
    CUBBY_AUTO_VALUE cubby_value *stamp = cubby_string_printf(
        "%llu %lld %lld.%ld", (unsigned long long)status->st_ino, (long long)status->st_size,
        (long long)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    const cubby_value *known = cubby_get_text_key(self->earlier, cubby_buffer_text(&self->path));
    if (cubby_value_equals(stamp, cubby_get(known, "stamp"))) {
        *described = cubby_value_ref(known);
        return 0;
    }
    char content[PATH_MAX] = "";
    if (S_ISREG(status->st_mode)) {
        CUBBY_TRY(file_digest(self, entry, content, error));
    } else if (S_ISLNK(status->st_mode) &&
               readlinkat(entry->folder_fd, entry->name, content, sizeof content - 1) < 0) {
        content[0] = '\0';
    }
    bool settled = (status->st_ctim.tv_sec + 1) * 1000 + UNSETTLED_MS < self->began_at_ms;
    *described = CUBBY_OBJECT_OF(
        {"content", cubby_string_printf("%o %s", status->st_mode & (S_IFMT | 0777), content)},
        {"stamp", settled ? CUBBY_MOVE(stamp) : NULL});
    return 0;
}

/* Leaves the entry's name on the path. */
static int entry_add(void *user, const walk_entry *entry, cubby_error *error) {
    surveyor *self = user;
    mode_t mode = entry->status->st_mode;
    self->bytes += S_ISREG(mode) ? entry->status->st_size : 0;
    if (cubby_buffer_printf(&self->path, "%s%s", entry->name, S_ISDIR(mode) ? "/" : "") < 0 ||
        self->bytes > MAX_WORK_BYTES || cubby_count(self->entries) == SURVEY_MAX_ENTRIES) {
        return too_much(error);
    }
    cubby_value *described = NULL;
    CUBBY_TRY(entry_describe(self, entry, &described, error));
    cubby_object_set_text_take(self->entries, cubby_buffer_text(&self->path), described);
    return 0;
}

static int entry_leave(void *user, const walk_entry *entry, cubby_error *error) {
    (void)error;
    cubby_buffer *path = &((surveyor *)user)->path;
    cubby_buffer_truncate(path, path->size - strlen(entry->name) - S_ISDIR(entry->status->st_mode));
    return 0;
}

/* Sockets and pipes are not copied for grading, so they do not count. */
static int file_add(void *user, const walk_entry *entry, cubby_error *error) {
    if (!S_ISREG(entry->status->st_mode) && !S_ISLNK(entry->status->st_mode)) {
        return 0;
    }
    CUBBY_TRY(entry_add(user, entry, error));
    return entry_leave(user, entry, error);
}

int survey_take(int folder_fd, const cubby_value *earlier, cubby_wait wait, cubby_value **survey,
                cubby_error *error) {
    static const walk_visitor visitor = {S_IRUSR | S_IXUSR, file_add, entry_add, entry_leave};
    CUBBY_AUTO_VALUE cubby_value *entries = cubby_object();
    surveyor self = {earlier, entries, cubby_buffer_init(PATH_MAX), wait, cubby_epoch_ms(), 0};
    int result = walk_tree(folder_fd, &visitor, &self, wait, error);
    cubby_buffer_clear(&self.path);
    CUBBY_TRY(result);
    if (cubby_value_failed(entries)) {
        return cubby_fail_memory(error);
    }
    *survey = CUBBY_MOVE(entries);
    return 0;
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

cubby_value *survey_changes(const cubby_value *before, const cubby_value *after) {
    CUBBY_AUTO_FREE const char **paths =
        (const char **)calloc(cubby_count(before) + cubby_count(after) + 1, sizeof *paths);
    size_t count = 0;
    for (size_t i = 0; paths && i < cubby_count(after); i++) {
        const cubby_value *was = cubby_get_text_key(before, cubby_key_at(after, i));
        if (!cubby_value_equals(cubby_get(was, "content"),
                                cubby_get(cubby_at(after, i), "content"))) {
            paths[count++] = cubby_key_at(after, i).data;
        }
    }
    for (size_t i = 0; paths && i < cubby_count(before); i++) {
        if (!cubby_get_text_key(after, cubby_key_at(before, i))) {
            paths[count++] = cubby_key_at(before, i).data;
        }
    }
    cubby_value *changes = cubby_array();
    if (count > 0) {
        qsort((void *)paths, count, sizeof *paths, by_text);
    }
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(changes, cubby_string(paths[i]));
    }
    return changes;
}
