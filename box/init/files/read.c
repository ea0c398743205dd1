/* Looking at files and folders, reading them, and removing a file that has been read. */
#include "box/init/files/lines.h"
#include "box/init/files/operations.h"
#include "box/init/files/wire.h"

#include <fcntl.h>
#include <sys/param.h>

#define MAX_LISTED_NAMES 200001 /* One over what a copy takes, so that it sees the excess. */

static const char *type_name(mode_t mode) {
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
}

/* A file's times are its owner's to choose, so this must not overflow. */
static int64_t nanoseconds(struct timespec time) {
    int64_t limit = INT64_MAX / 1000000000 - 1;
    int64_t seconds = time.tv_sec > limit ? limit : time.tv_sec < -limit ? -limit : time.tv_sec;
    return seconds * 1000000000 + time.tv_nsec;
}

static cubby_value *describe(const struct stat *status) {
    return CUBBY_OBJECT_OF({"type", cubby_string(type_name(status->st_mode))},
                           {"size", cubby_int(status->st_size)},
                           {"mode", cubby_int(status->st_mode & 0777)},
                           {"modified_ns", cubby_int(nanoseconds(status->st_mtim))},
                           {"changed_ns", cubby_int(nanoseconds(status->st_ctim))},
                           {"device", cubby_int((int64_t)status->st_dev)},
                           {"inode", cubby_int((int64_t)status->st_ino)});
}

int serve_stat(const file_request *request, cubby_value *reply, cubby_error *error) {
    struct stat status;
    if (stat(request->path, &status) < 0) {
        return place_fail(request->path, error);
    }
    cubby_object_set_take(reply, "info", describe(&status));
    return 0;
}

int serve_list(const file_request *request, cubby_value *reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    CUBBY_AUTO_CLOSE int fd = open(request->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || place_list(request->path, MAX_LISTED_NAMES, &names) < 0) {
        return place_fail(request->path, error);
    }
    cubby_value *entries = cubby_array();
    size_t skip = (size_t)cubby_get_int(request->data, "skip", 0);
    for (size_t i = skip; i < cubby_count(names) && i - skip < FILE_WIRE_MAX_RESULTS; i++) {
        const cubby_value *name = cubby_at(names, i);
        struct stat status = {0};
        (void)fstatat(fd, cubby_as_text(name).data, &status, AT_SYMLINK_NOFOLLOW);
        cubby_value *entry = describe(&status);
        cubby_object_set_take(entry, "name", cubby_value_ref(name));
        cubby_array_push_take(entries, entry);
    }
    cubby_object_set_take(reply, "entries", entries);
    cubby_object_set_take(reply, "total", cubby_int((int64_t)cubby_count(names)));
    return 0;
}

int serve_select(const file_request *request, cubby_value *reply, cubby_error *error) {
    int *fd = &request->held->selected_fd;
    cubby_fd_clear(fd);
    int flags = cubby_get_bool(request->data, "no_links", false) ? PLACE_NO_LINKS : 0;
    struct stat status;
    CUBBY_TRY(place_open_file(request->path, flags, fd, &status, error));
    cubby_object_set_take(reply, "info", describe(&status));
    return 0;
}

/* A line that no page can hold is given in part, from byte `skip`, with where to go on. */
static int fill_page(line_reader *reader, const cubby_value *data, cubby_value *reply,
                     cubby_error *error) {
    int64_t first_line = cubby_get_int(data, "first_line", 1);
    int64_t max_lines = cubby_get_int(data, "max_lines", 0);
    size_t max_bytes = (size_t)cubby_get_int(data, "max_bytes", 0);
    size_t skip = (size_t)cubby_get_int(data, "skip_bytes", 0);
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(FILE_WIRE_MAX_TEXT_BYTES);
    int64_t lines = 0;
    cubby_text line;
    int more = 0;
    while ((more = line_reader_next(reader, &line, error)) > 0) {
        if (reader->number < first_line) {
            continue;
        }
        size_t skipped = MIN(skip, line.size);
        line = (cubby_text){line.data + skipped, line.size - skipped};
        skip = reader->cut ? skip - skipped : 0;
        if (reader->cut && line.size == 0) {
            continue;
        }
        if (lines == max_lines || reader->cut ||
            content.size + (lines > 0) + line.size > max_bytes) {
            cubby_object_set_take(reply, "truncated_by",
                                  cubby_string(lines == max_lines ? "lines" : "bytes"));
            if (lines == 0) {
                cubby_buffer_append_text(&content, cubby_text_head_bytes(line, max_bytes));
                cubby_object_set_take(reply, "partial", cubby_bool(true));
                lines++;
            }
            break;
        }
        cubby_buffer_append(&content, "\n", lines++ > 0);
        cubby_buffer_append_text(&content, line);
    }
    CUBBY_TRY(more);
    CUBBY_TRY(cubby_buffer_check(&content, "a page of lines", error));
    cubby_object_set_take(reply, "content", cubby_bytes_take(&content));
    cubby_object_set_take(reply, "lines", cubby_int(lines));
    return 0;
}

int serve_read_lines(const file_request *request, cubby_value *reply, cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = -1;
    struct stat status;
    charset stated;
    CUBBY_TRY(place_open_file(request->path, 0, &fd, &status, error));
    CUBBY_TRY(charset_named(cubby_get_string(request->data, "charset", ""), &stated, error));
    AUTO_LINE_READER line_reader reader = LINE_READER_NONE;
    if (line_reader_init(&reader, fd, stated, error) < 0 ||
        fill_page(&reader, request->data, reply, error) < 0) {
        return cubby_error_prefix(error, "cannot read line %lld of %s",
                                  (long long)MAX(reader.number, 1), request->path);
    }
    cubby_object_set_take(reply, "charset", cubby_string(reader.charset.name));
    return 0;
}

int serve_remove(const file_request *request, cubby_value *reply, cubby_error *error) {
    (void)reply;
    AUTO_PLACE place place = {-1};
    CUBBY_TRY(place_find(request->path, PLACE_NO_LINKS, &place, error));
    struct stat status;
    if (fstatat(place.folder_fd, place.name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        return place_fail(request->path, error);
    }
    CUBBY_TRY(place_check_regular(request->path, &status, error));
    CUBBY_AUTO_VALUE cubby_value *now = describe(&status);
    if (!cubby_value_equals(now, cubby_get(request->data, "info"))) {
        return cubby_fail(error, CUBBY_INVALID, "%s has changed", request->path);
    }
    if (unlinkat(place.folder_fd, place.name, 0) < 0) {
        return cubby_fail_errno(error, "cannot remove %s", request->path);
    }
    return 0;
}
