/* The client's half of a copy. What a box lists never decides where outside the destination a byte
 * lands. */
#include "box/api/copy.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

typedef struct transfer {
    const copy_job *job;
    char id[33];
    bool begun;
    int fd;
    int64_t done_bytes, total_bytes;
} transfer;

static transfer transfer_of(const copy_job *job) {
    transfer made = {job, .fd = -1};
    cubby_random_hex(made.id, sizeof made.id);
    return made;
}

static int tell(const transfer *self, const char *stage, cubby_error *error) {
    copy_progress progress = self->job->progress;
    return progress.tell
               ? progress.tell(progress.user, stage, self->done_bytes, self->total_bytes, error)
               : 0;
}

/* Without a sink, the call is a short one. */
static int ask_take(transfer *self, const char *action, const char *path, cubby_value *data,
                    client_sink *sink, cubby_value **reply, cubby_error *error) {
    const copy_job *job = self->job;
    CUBBY_AUTO_VALUE cubby_value *request = data ? data : cubby_object();
    cubby_object_set_take(request, "box", cubby_string(job->box_id));
    cubby_object_set_take(request, "id", cubby_string(self->id));
    cubby_object_set_take(request, "path", cubby_bytes(path, strlen(path)));
    cubby_wait wait = sink ? job->wait : cubby_wait_within(job->wait, FILES_SILENCE_MS);
    CUBBY_TRY(cubby_wait_check(wait, "the copy", error));
    return client_stream(job->client, action, request, sink, self, wait, reply, error);
}

static bool is_folder(const cubby_value *entry) {
    return cubby_text_equals(cubby_get_text(entry, "type"), "folder");
}

/* A path's last part. "a/." has none, so its contents are what is copied. */
static copy_path own_name(const char *path) {
    copy_path whole = copy_path_join("", path);
    const char *name = basename(whole.text);
    bool named = strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "/") != 0;
    return copy_path_join("", named ? name : "");
}

static cubby_value *summary_of_file(const transfer *self) {
    return CUBBY_OBJECT_OF({"files", cubby_int(1)}, {"bytes", cubby_int(self->done_bytes)});
}

static int send_piece(void *user, int64_t offset, cubby_text bytes, cubby_error *error) {
    transfer *self = user;
    cubby_value *data =
        CUBBY_OBJECT_OF({"first", cubby_bool(!self->begun)}, {"offset", cubby_int(offset)},
                        {"bytes", cubby_bytes(bytes.data, bytes.size)});
    self->begun = true;
    return ask_take(self, "zip_piece", "", data, NULL, NULL, error);
}

/* The open file, on its way to a sink. */
typedef struct sending {
    transfer *transfer;
    files_sink *sink;
    void *user;
} sending;

static int send_and_tell(void *user, cubby_text bytes, cubby_error *error) {
    sending *self = user;
    CUBBY_TRY(self->sink(self->user, bytes, error));
    self->transfer->done_bytes += (int64_t)bytes.size;
    return tell(self->transfer, "copying", error);
}

static int send_file(void *user, files_sink *sink, void *sink_user, cubby_error *error) {
    transfer *self = user;
    return client_read_pieces(self->fd, self->job->local_path, send_and_tell,
                              &(sending){self, sink, sink_user}, self->job->wait, error);
}

static int send_next_piece(void *user, cubby_text bytes, cubby_error *error) {
    return send_piece(user, ((transfer *)user)->done_bytes, bytes, error);
}

static int take_progress(void *user, const cubby_value *item, cubby_error *error) {
    transfer *self = user;
    self->done_bytes = cubby_get_int(item, "done", 0);
    self->total_bytes = cubby_get_int(item, "total", 0);
    return tell(self, cubby_get_string(item, "stage", ""), error);
}

static int send_folder(transfer *self, const char *target, int64_t mode, cubby_value **summary,
                       cubby_error *error) {
    const copy_job *job = self->job;
    AUTO_COPY_SIDE copy_side side = copy_side_here(job->local_path, job->wait);
    CUBBY_AUTO_VALUE cubby_value *packed = NULL;
    CUBBY_TRY(copy_pack(&side, &(file_info){.is_folder = true}, send_piece, self, job->progress,
                        &packed, error));
    CUBBY_TRY(ask_take(self, "unpack", target, CUBBY_OBJECT_OF({"mode", cubby_int(mode)}),
                       take_progress, NULL, error));
    *summary = CUBBY_MOVE(packed);
    return 0;
}

int client_copy_to(const copy_job *job, cubby_value **summary, cubby_error *error) {
    transfer self = transfer_of(job);
    bool piped = strcmp(job->local_path, COPY_STANDARD_STREAM) == 0;
    CUBBY_AUTO_CLOSE int fd = self.fd =
        piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
              : open(job->local_path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat source;
    if (fd < 0 || fstat(fd, &source) < 0) {
        return cubby_fail_errno(error, "cannot read %s", job->local_path);
    }
    self.total_bytes = source.st_size;
    if (job->zip) {
        const char *encoding = job->encoding ? job->encoding : COPY_DEFAULT_ENCODING;
        CUBBY_TRY(send_next_piece(&self, cubby_text_of(""), error));
        CUBBY_TRY(send_file(&self, send_next_piece, &self, error));
        return ask_take(&self, "unpack", job->box_path,
                        CUBBY_OBJECT_OF({"encoding", cubby_string(encoding)}), take_progress,
                        summary, error);
    }
    CUBBY_AUTO_VALUE cubby_value *there = NULL;
    (void)ask_take(&self, "stat", job->box_path, NULL, NULL, &there, NULL);
    bool inside =
        !piped && (is_folder(there) || cubby_text_ends_with(cubby_text_of(job->box_path), "/"));
    copy_path name = own_name(inside ? job->local_path : "");
    copy_path target = copy_path_join(job->box_path, name.text);
    int64_t mode = piped || (inside && !*name.text) ? 0 : source.st_mode & 0777;
    if (S_ISDIR(source.st_mode)) {
        return send_folder(&self, target.text, mode, summary, error);
    }
    CUBBY_AUTO_VALUE cubby_value *file =
        CUBBY_OBJECT_OF({"box", cubby_string(job->box_id)}, {"mode", cubby_int(mode)},
                        {"path", cubby_bytes(target.text, strlen(target.text))});
    CUBBY_TRY(client_upload(job->client, file, send_file, &self, job->wait, NULL, error));
    *summary = summary_of_file(&self);
    return 0;
}

static int write_bytes(void *user, cubby_text bytes, cubby_error *error) {
    transfer *self = user;
    return fd_write_all(self->fd, bytes, self->job->wait, "the copy", error);
}

static int take_bytes(void *user, const cubby_value *item, cubby_error *error) {
    transfer *self = user;
    cubby_text bytes = cubby_get_text(item, "bytes");
    CUBBY_TRY(write_bytes(self, bytes, error));
    self->done_bytes += (int64_t)bytes.size;
    return tell(self, "copying", error);
}

static int64_t free_bytes(int fd) {
    struct statvfs disk;
    bool known = fstatvfs(fd, &disk) == 0 && disk.f_blocks > 0;
    return known ? (int64_t)(disk.f_bavail * disk.f_frsize) : INT64_MAX;
}

/* A file with holes can be far larger than its box's disk. */
static int check_room(const transfer *self, cubby_error *error) {
    if (self->total_bytes - self->done_bytes > free_bytes(self->fd)) {
        return cubby_fail(error, CUBBY_LIMIT, "%s has %lld MiB, more than is free here",
                          self->job->box_path, (long long)self->total_bytes >> 20);
    }
    return 0;
}

static int take_piece(void *user, const cubby_value *item, cubby_error *error) {
    transfer *self = user;
    if (cubby_get(item, "stage")) {
        CUBBY_TRY(take_progress(self, item, error));
        return check_room(self, error);
    }
    return copy_piece_store(&self->fd, cubby_get_int(item, "offset", -1),
                            cubby_get_text(item, "bytes"), error);
}

/* Fills the open file with the box's, or with the zip. */
static int fetch(transfer *self, bool as_zip, cubby_value **summary, cubby_error *error) {
    if (as_zip) {
        return ask_take(self, "pack", self->job->box_path, NULL, take_piece, summary, error);
    }
    CUBBY_TRY(ask_take(self, "download", self->job->box_path, NULL, take_bytes, NULL, error));
    *summary = summary_of_file(self);
    return 0;
}

/* A zip's headers are mended as it is made, which a stream does not allow. */
static int fetch_to_stream(transfer *self, int fd, cubby_value **summary, cubby_error *error) {
    if (!self->job->zip) {
        self->fd = fd;
        return fetch(self, false, summary, error);
    }
    const char *temporary = getenv("TMPDIR");
    CUBBY_AUTO_CLOSE int scratch_fd = -1;
    CUBBY_TRY(copy_scratch_open(AT_FDCWD, temporary && *temporary ? temporary : "/var/tmp",
                                &scratch_fd, error));
    self->fd = scratch_fd;
    CUBBY_TRY(fetch(self, true, summary, error));
    lseek(scratch_fd, 0, SEEK_SET);
    self->fd = fd;
    return client_read_pieces(scratch_fd, "the zip", write_bytes, self, self->job->wait, error);
}

static int fetch_file(transfer *self, copy_path target, int64_t mode, cubby_value **summary,
                      cubby_error *error) {
    copy_path name = own_name(target.text);
    AUTO_COPY_SIDE copy_side side = copy_side_here(dirname(target.text), self->job->wait);
    CUBBY_TRY(side.operations->begin(&side, name.text, mode, error));
    self->fd = side.fd;
    CUBBY_TRY(check_room(self, error));
    CUBBY_TRY(fetch(self, self->job->zip, summary, error));
    return side.operations->finish(&side, error);
}

static int fetch_folder(transfer *self, const char *target, int64_t mode, cubby_value **summary,
                        cubby_error *error) {
    copy_path above = copy_path_join("", target);
    char *nearest = above.text;
    while (access(nearest, F_OK) < 0 && errno == ENOENT && strcmp(nearest, ".") != 0) {
        nearest = dirname(nearest);
    }
    CUBBY_AUTO_CLOSE int scratch_fd = -1;
    CUBBY_TRY(copy_scratch_open(AT_FDCWD, nearest, &scratch_fd, error));
    self->fd = scratch_fd;
    CUBBY_TRY(fetch(self, true, summary, error));
    AUTO_COPY_SIDE copy_side side = copy_side_here(target, self->job->wait);
    copy_unpacking options = {free_bytes(scratch_fd), NULL, mode, self->job->progress};
    CUBBY_AUTO_VALUE cubby_value *unpacked = NULL;
    return copy_unpack(scratch_fd, &side, &options, &unpacked, error);
}

static int copy_from(transfer *self, cubby_value **summary, cubby_error *error) {
    const char *destination = self->job->local_path;
    CUBBY_AUTO_VALUE cubby_value *source = NULL;
    CUBBY_TRY(ask_take(self, "stat", self->job->box_path, NULL, NULL, &source, error));
    self->total_bytes = cubby_get_int(source, "size", 0);
    if (strcmp(destination, COPY_STANDARD_STREAM) == 0) {
        return fetch_to_stream(self, STDOUT_FILENO, summary, error);
    }
    struct stat there = {0};
    if (stat(destination, &there) == 0 && !S_ISDIR(there.st_mode) && !S_ISREG(there.st_mode)) {
        CUBBY_AUTO_CLOSE int fd = open(destination, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return fd < 0 ? cubby_fail_errno(error, "cannot write %s", destination)
                      : fetch_to_stream(self, fd, summary, error);
    }
    bool inside = S_ISDIR(there.st_mode) || cubby_text_ends_with(cubby_text_of(destination), "/");
    if (inside && self->job->zip) {
        return cubby_fail(error, CUBBY_INVALID, "%s is a folder: name the zip", destination);
    }

    /* A link that the user named is followed, as cp does. */
    CUBBY_AUTO_FREE char *resolved = realpath(destination, NULL);
    copy_path name = own_name(inside ? self->job->box_path : "");
    copy_path target = copy_path_join(resolved ? resolved : destination, name.text);
    bool nameless = self->job->zip || (inside && !*name.text);
    int64_t mode = nameless ? 0 : cubby_get_int(source, "mode", 0);
    if (!is_folder(source) || self->job->zip) {
        return fetch_file(self, target, mode, summary, error);
    }
    if (lstat(target.text, &there) == 0 && !S_ISDIR(there.st_mode)) {
        return cubby_fail(error, CUBBY_EXISTS, "%s is there, and is not a folder", target.text);
    }
    return fetch_folder(self, target.text, mode, summary, error);
}

int client_copy_from(const copy_job *job, cubby_value **summary, cubby_error *error) {
    transfer self = transfer_of(job);
    CUBBY_AUTO_VALUE cubby_value *made = NULL;
    CUBBY_TRY(copy_from(&self, &made, error));
    *summary = CUBBY_MOVE(made);
    return 0;
}
