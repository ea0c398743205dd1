/* Reading a zip: every entry is judged, then read through, and only then written. */
#include "box/files/copy/zip.h"

#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

#define BOMB_RATIO 200
#define BOMB_MIN_BYTES ((int64_t)64 << 20)

typedef struct entry {
    char *path; /* With no empty or "." part. */
    zip_uint64_t index;
    int64_t size, mode;
    bool is_folder;
} entry;

typedef struct unpacker {
    zip_t *zip;
    copy_side *to;
    const copy_unpacking *options;
    entry *entries;
    size_t count, name_bytes;
    int64_t total_bytes, done_bytes;
    char *chunk;
} unpacker;

static void unpacker_clear(unpacker *self) {
    if (self->zip) {
        zip_discard(self->zip);
    }
    for (size_t i = 0; i < self->count; i++) {
        free(self->entries[i].path);
    }
    free(self->entries);
    free(self->chunk);
}

static int refuse(const char *name, const char *reason, cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID, "the zip is refused: its entry \"%.300s\" %s", name,
                      reason);
}

/* The second byte of a GBK or Shift JIS character can be that of a backslash, so a name is decoded
 * before its separators are looked for. */
static int decode_name(const char *raw, const char *encoding, copy_path *name, cubby_error *error) {
    *name = copy_path_join("", raw);
    if (encoding && !cubby_text_is_utf8(cubby_text_of(raw))) {
        iconv_t converter = iconv_open("UTF-8", encoding);
        if ((intptr_t)converter == -1) {
            return cubby_fail(error, CUBBY_INVALID, "there is no encoding \"%s\"", encoding);
        }
        char *in = (char *)raw;
        char *out = name->text;
        size_t room = sizeof name->text - 1;
        size_t result = iconv(converter, &in, &(size_t){strlen(raw)}, &out, &room);
        iconv_close(converter);
        *out = '\0';
        if (result == (size_t)-1) {
            cubby_fail(error, CUBBY_INVALID,
                       "the zip's name \"%.300s\" is neither UTF-8 nor %s: give its encoding", raw,
                       encoding);
            return CUBBY_INVALID;
        }
    }
    for (char *at = name->text; encoding && (at = strchr(at, '\\'));) {
        *at = '/';
    }
    return 0;
}

static int clean_path(const unpacker *self, const char *name, cubby_buffer *path,
                      cubby_error *error) {
    bool has_drive = self->options->encoding && *name && strncmp(name + 1, ":/", 2) == 0;
    for (const char *rest = name; *rest; rest += strspn(rest, "/")) {
        cubby_text part = {rest, strcspn(rest, "/")};
        if (*name == '/' || has_drive || cubby_text_equals(part, "..")) {
            return refuse(name, "would escape its folder", error);
        }
        if (part.size > NAME_MAX) {
            return refuse(name, "has a name over 255 bytes", error);
        }
        if (!cubby_text_equals(part, ".")) {
            cubby_buffer_append(path, "/", path->size > 0);
            cubby_buffer_append_text(path, part);
        }
        rest += part.size;
    }
    bool too_long = path->failure || strlen(self->to->root) + 1 + path->size >= PATH_MAX;
    return too_long ? refuse(name, "has too long a path", error) : 0;
}

static int judge_entry(unpacker *self, zip_uint64_t index, cubby_error *error) {
    zip_stat_t status;
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    if (zip_stat_index(self->zip, index, ZIP_FL_ENC_RAW, &status) < 0 ||
        zip_file_get_external_attributes(self->zip, index, 0, &system, &attributes) < 0) {
        return cubby_fail(error, CUBBY_INVALID, "the zip is damaged: %s", zip_strerror(self->zip));
    }
    copy_path name;
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    CUBBY_TRY(decode_name(status.name, self->options->encoding, &name, error));
    CUBBY_TRY(clean_path(self, name.text, &path, error));
    mode_t mode = system == ZIP_OPSYS_UNIX ? attributes >> 16 : 0;
    bool is_folder = S_ISDIR(mode) || cubby_text_ends_with(cubby_text_of(name.text), "/");
    if ((mode & S_IFMT) && !S_ISDIR(mode) && !S_ISREG(mode)) {
        return refuse(name.text, "is a link or a special file", error);
    }
    if (path.size == 0) {
        return is_folder ? 0 : refuse(name.text, "has no name", error);
    }
    self->name_bytes += path.size;
    if (self->name_bytes > COPY_MAX_NAME_BYTES) {
        return refuse(name.text, "takes its paths past 32 MiB", error);
    }
    if (status.size > (zip_uint64_t)(self->options->max_bytes - self->total_bytes)) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "the zip unpacks to more than the %lld MiB that there is room for",
                          (long long)self->options->max_bytes >> 20);
    }
    self->total_bytes += (int64_t)status.size;
    self->entries[self->count++] =
        (entry){CUBBY_MOVE(path.data), index, (int64_t)status.size, mode & 0777, is_folder};
    return 0;
}

/* A slash sorts first, so what is in a folder comes right after it. */
static int by_path(const void *left, const void *right) {
    const unsigned char *a = (const unsigned char *)((const entry *)left)->path;
    const unsigned char *b = (const unsigned char *)((const entry *)right)->path;
    for (; *a && *a == *b; a++) {
        b++;
    }
    return (*a == '/' ? 1 : *a * 2) - (*b == '/' ? 1 : *b * 2);
}

static int judge_all(unpacker *self, int64_t zip_bytes, cubby_error *error) {
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(self->zip, 0);
    if (count > COPY_MAX_ENTRIES) {
        return cubby_fail(error, CUBBY_LIMIT, "the zip has over %d entries", COPY_MAX_ENTRIES);
    }
    self->entries = calloc(count + 1, sizeof *self->entries);
    self->chunk = malloc(FILES_CHUNK_BYTES);
    if (!self->entries || !self->chunk) {
        return cubby_fail_memory(error);
    }
    for (zip_uint64_t i = 0; i < count; i++) {
        CUBBY_TRY(judge_entry(self, i, error));
    }
    if (self->total_bytes > BOMB_MIN_BYTES && self->total_bytes / BOMB_RATIO > zip_bytes) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "the zip is refused as a bomb: it unpacks to over %d times its size",
                          BOMB_RATIO);
    }
    qsort(self->entries, self->count, sizeof *self->entries, by_path);
    for (size_t i = 1; i < self->count; i++) {
        const entry *last = &self->entries[i - 1];
        const entry *next = &self->entries[i];
        size_t size = strlen(last->path);
        if (strncmp(last->path, next->path, size) == 0 &&
            (next->path[size] == '/'
                 ? !last->is_folder
                 : !next->path[size] && !(last->is_folder && next->is_folder))) {
            return refuse(last->path, "has the name of another", error);
        }
    }
    return 0;
}

static void member_clear(zip_file_t **member) {
    if (*member) {
        zip_fclose(*member);
    }
}

static int fail_unreadable(const entry *file, const char *cause, cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID, "cannot read \"%.300s\" in the zip: %s", file->path,
                      cause);
}

/* libzip checks the CRC at the end. */
static int read_through(unpacker *self, const entry *file, bool writing, cubby_error *error) {
    CUBBY_CLEANUP(member_clear) zip_file_t *member = zip_fopen_index(self->zip, file->index, 0);
    if (!member) {
        return fail_unreadable(file, zip_strerror(self->zip), error);
    }
    copy_progress progress = self->options->progress;
    for (int64_t left = file->size;;) {
        CUBBY_TRY(cubby_wait_check(self->to->wait, "the copy", error));
        if (progress.tell) {
            CUBBY_TRY(progress.tell(progress.user, writing ? "unpacking" : "checking",
                                    self->done_bytes, self->total_bytes, error));
        }
        zip_int64_t count = zip_fread(member, self->chunk, FILES_CHUNK_BYTES);
        if (count < 0) {
            return fail_unreadable(file, zip_file_strerror(member), error);
        }
        if (count > left || (count == 0 && left > 0)) {
            return refuse(file->path, "is not of the size that it claims", error);
        }
        if (count == 0) {
            return 0;
        }
        cubby_text bytes = {self->chunk, (size_t)count};
        CUBBY_TRY(writing ? self->to->operations->write(self->to, bytes, error) : 0);
        left -= count;
        self->done_bytes += count;
    }
}

static int write_all(unpacker *self, cubby_error *error) {
    const copy_operations *to = self->to->operations;
    self->done_bytes = 0;
    CUBBY_TRY(to->make_folder(self->to, "", error));
    for (const entry *each = self->entries; each < self->entries + self->count; each++) {
        if (each->is_folder) {
            CUBBY_TRY(cubby_wait_check(self->to->wait, "the copy", error));
            CUBBY_TRY(to->make_folder(self->to, each->path, error));
            continue;
        }
        CUBBY_TRY(to->begin(self->to, each->path, each->mode, error));
        CUBBY_TRY(read_through(self, each, true, error));
        CUBBY_TRY(to->finish(self->to, error));
    }

    /* Last, and from the inside out, since a mode may close a folder to us. */
    for (size_t i = self->count; i > 0; i--) {
        const entry *each = &self->entries[i - 1];
        if (each->is_folder && each->mode) {
            CUBBY_TRY(to->set_folder_mode(self->to, each->path, each->mode, error));
        }
    }
    int64_t root_mode = self->options->root_mode;
    return root_mode ? to->set_folder_mode(self->to, "", root_mode, error) : 0;
}

int copy_unpack(int zip_fd, copy_side *to, const copy_unpacking *options, cubby_value **summary,
                cubby_error *error) {
    CUBBY_CLEANUP(unpacker_clear) unpacker self = {.to = to, .options = options};
    off_t zip_bytes = lseek(zip_fd, 0, SEEK_END);
    CUBBY_AUTO_CLOSE int own_fd = fcntl(zip_fd, F_DUPFD_CLOEXEC, 0);
    if (own_fd < 0 || lseek(own_fd, 0, SEEK_SET) < 0) {
        return cubby_fail_errno(error, "cannot read the zip");
    }
    self.zip = zip_bytes > 0 ? zip_fdopen(own_fd, 0, NULL) : NULL;
    if (!self.zip) {
        return cubby_fail(error, CUBBY_INVALID, "the zip is cut off, damaged or not a zip");
    }
    cubby_fd_move(&own_fd);
    CUBBY_TRY(judge_all(&self, zip_bytes, error));
    int64_t folders = 0;
    for (size_t i = 0; i < self.count; i++) {
        folders += self.entries[i].is_folder;
        CUBBY_TRY(self.entries[i].is_folder ? 0
                                            : read_through(&self, &self.entries[i], false, error));
    }
    CUBBY_TRY(write_all(&self, error));
    *summary =
        CUBBY_OBJECT_OF({"files", cubby_int((int64_t)self.count - folders)},
                        {"folders", cubby_int(folders)}, {"bytes", cubby_int(self.done_bytes)});
    return 0;
}
