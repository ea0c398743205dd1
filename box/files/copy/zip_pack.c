/* Writing a zip: libzip pulls each file from one callback and pushes the result to another. */
#include "box/files/copy/zip.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zip.h>

#define MAX_SKIPPED_SHOWN 100
#define MAX_BYTES ((int64_t)1 << 44)

typedef struct packer {
    zip_t *zip;
    copy_side *from;
    copy_progress progress;
    cubby_error failure; /* Of a callback, which libzip knows only as a code. */

    cubby_value *folders; /* Their paths, in the order found. */
    const char *folder;   /* The one being listed. */
    cubby_value *skipped;
    int64_t file_count, skipped_count, total_bytes, done_bytes;
    size_t name_bytes;

    cubby_buffer chunk; /* Of the file being read. */
    size_t chunk_used;
    int64_t file_offset;

    copy_piece_sink *sink;
    void *user;
    cubby_buffer piece; /* Of the zip, not sent yet, so that most headers are mended in it. */
    int64_t piece_offset, position, size;
} packer;

typedef struct member {
    packer *packer;
    int64_t size;
    time_t modified;
    char path[];
} member;

static void packer_clear(packer *self) {
    if (self->zip) {
        zip_discard(self->zip);
    }
    cubby_value_free(self->folders);
    cubby_value_free(self->skipped);
    cubby_buffer_clear(&self->chunk);
    cubby_buffer_clear(&self->piece);
}

static zip_int64_t report_failure(void *data, zip_uint64_t size) {
    return zip_error_to_data(&(zip_error_t){.zip_err = ZIP_ER_INTERNAL}, data, size);
}

/* A file that grows meanwhile is cut at the size that was listed. */
static zip_int64_t member_read(const member *file, void *data, size_t size) {
    packer *self = file->packer;
    if (self->chunk_used == self->chunk.size && self->file_offset < file->size) {
        cubby_buffer_truncate(&self->chunk, self->chunk_used = 0);
        CUBBY_TRY(cubby_wait_check(self->from->wait, "the copy", &self->failure));
        CUBBY_TRY(self->from->operations->read(self->from, self->file_offset, &self->chunk,
                                               &self->failure));
        size_t count = MIN(self->chunk.size, (size_t)(file->size - self->file_offset));
        cubby_buffer_truncate(&self->chunk, count);
        self->file_offset += (int64_t)count;
        self->done_bytes += (int64_t)count;
        if (self->progress.tell) {
            CUBBY_TRY(self->progress.tell(self->progress.user, "copying", self->done_bytes,
                                          self->total_bytes, &self->failure));
        }
    }
    size = MIN(size, self->chunk.size - self->chunk_used);
    memcpy(data, cubby_buffer_text(&self->chunk).data + self->chunk_used, size);
    self->chunk_used += size;
    return (zip_int64_t)size;
}

static zip_int64_t member_serve(void *user, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
    member *file = user;
    packer *self = file->packer;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data =
            (zip_stat_t){ZIP_STAT_SIZE | ZIP_STAT_MTIME, .size = (zip_uint64_t)file->size,
                         .mtime = file->modified};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_OPEN:
        cubby_buffer_truncate(&self->chunk, self->chunk_used = 0);
        self->file_offset = 0;
        return self->from->operations->select(self->from, file->path, &self->failure) < 0 ? -1 : 0;
    case ZIP_SOURCE_READ: {
        zip_int64_t count = member_read(file, data, size);
        return count < 0 ? -1 : count;
    }
    case ZIP_SOURCE_ERROR:
        return report_failure(data, size);
    case ZIP_SOURCE_FREE:
        free(file);
        return 0;
    default:
        return 0;
    }
}

static int piece_send(packer *self) {
    if (self->piece.size > 0) {
        CUBBY_TRY(self->sink(self->user, self->piece_offset, cubby_buffer_text(&self->piece),
                             &self->failure));
    }
    cubby_buffer_truncate(&self->piece, 0);
    self->piece_offset = self->position;
    return 0;
}

static int output_write(packer *self, const char *data, size_t size) {
    int64_t at = self->position - self->piece_offset;
    if (at < 0 || (size_t)at > self->piece.size || (size_t)at + size > FILES_CHUNK_BYTES) {
        CUBBY_TRY(piece_send(self));
        at = 0;
    }
    if ((size_t)at + size > self->piece.size) {
        cubby_buffer_extend(&self->piece, (size_t)at + size - self->piece.size);
    }
    CUBBY_TRY(cubby_buffer_check(&self->piece, "a piece of the zip", &self->failure));
    memcpy(self->piece.data + at, data, size);
    self->position += (int64_t)size;
    self->size = MAX(self->size, self->position);
    return 0;
}

static zip_int64_t output_serve(void *user, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
    packer *self = user;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){ZIP_STAT_SIZE};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_WRITE:
        return size > 0 && output_write(self, data, size) < 0 ? -1 : (zip_int64_t)size;
    case ZIP_SOURCE_SEEK_WRITE:
        self->position = zip_source_seek_compute_offset((zip_uint64_t)self->position,
                                                        (zip_uint64_t)self->size, data, size, NULL);
        return self->position < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE:
        return self->position;
    case ZIP_SOURCE_ERROR:
        return report_failure(data, size);
    default:
        return 0;
    }
}

static int fail_packing(const packer *self, cubby_error *error) {
    if (self->failure.code) {
        return cubby_fail(error, self->failure.code, "%s", self->failure.message);
    }
    return cubby_fail(error, CUBBY_SYSTEM, "cannot pack %s: %s", self->from->root,
                      zip_strerror(self->zip));
}

static zip_int64_t add_file(packer *self, const char *path, const file_info *info) {
    size_t path_size = strlen(path) + 1;
    member *file = malloc(sizeof *file + path_size);
    zip_source_t *source = NULL;
    if (file) {
        *file = (member){self, info->size, info->modified_ns / 1000000000};
        memcpy(file->path, path, path_size);
        source = zip_source_function(self->zip, member_serve, file);
    }
    if (!source) {
        free(file);
        return cubby_fail_memory(&self->failure);
    }
    zip_int64_t index =
        zip_file_add(self->zip, *path ? path : basename(self->from->root), source, 0);
    if (index < 0) {
        zip_source_free(source);
    }
    self->file_count++;
    self->total_bytes += info->size;
    return index; // NOLINT(clang-analyzer-unix.Malloc): the source frees `file`.
}

static int add_entry(void *user, const char *name, const file_info *info, cubby_error *error) {
    packer *self = user;
    copy_path path = copy_path_join(self->folder, name);
    self->name_bytes += strlen(path.text);
    if (zip_get_num_entries(self->zip, 0) + self->skipped_count >= COPY_MAX_ENTRIES ||
        self->name_bytes > COPY_MAX_NAME_BYTES || info->size > MAX_BYTES - self->total_bytes) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "%s has over %d entries, 32 MiB of paths or 16 TiB: copy it in parts",
                          self->from->root, COPY_MAX_ENTRIES);
    }
    if (!info->is_file && !info->is_folder) {
        if (self->skipped_count++ < MAX_SKIPPED_SHOWN) {
            cubby_array_push_take(self->skipped, cubby_string(path.text));
        }
        return 0;
    }
    if (info->is_folder) {
        cubby_array_push_take(self->folders, cubby_bytes(path.text, strlen(path.text)));
    }
    zip_int64_t index =
        info->is_folder ? zip_dir_add(self->zip, path.text, 0) : add_file(self, path.text, info);
    zip_uint32_t mode = (zip_uint32_t)info->mode | (info->is_folder ? S_IFDIR : S_IFREG);
    if (index < 0 ||
        zip_set_file_compression(self->zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) < 0 ||
        zip_file_set_external_attributes(self->zip, (zip_uint64_t)index, 0, ZIP_OPSYS_UNIX,
                                         mode << 16) < 0) {
        return fail_packing(self, error);
    }
    return 0;
}

static int add_all(packer *self, const file_info *root, cubby_error *error) {
    if (!root->is_file && !root->is_folder) {
        return cubby_fail(error, CUBBY_INVALID, "%s is neither a file nor a folder",
                          self->from->root);
    }
    if (root->is_file) {
        return add_entry(self, "", root, error);
    }
    for (size_t i = 0; i <= cubby_count(self->folders); i++) {
        self->folder = i == 0 ? "" : cubby_as_text(cubby_at(self->folders, i - 1)).data;
        CUBBY_TRY(cubby_wait_check(self->from->wait, "the copy", error));
        CUBBY_TRY(self->from->operations->list(self->from, self->folder, add_entry, self, error));
    }
    return cubby_value_failed(self->folders) ? cubby_fail_memory(error) : 0;
}

int copy_pack(copy_side *from, const file_info *root, copy_piece_sink *sink, void *user,
              copy_progress progress, cubby_value **summary, cubby_error *error) {
    CUBBY_CLEANUP(packer_clear)
    packer self = {.from = from,
                   .progress = progress,
                   .folders = cubby_array(),
                   .folder = "",
                   .skipped = cubby_array(),
                   .chunk = cubby_buffer_init(FILES_CHUNK_BYTES),
                   .sink = sink,
                   .user = user,
                   .piece = cubby_buffer_init(FILES_CHUNK_BYTES)};
    zip_source_t *output = zip_source_function_create(output_serve, &self, NULL);
    self.zip = output ? zip_open_from_source(output, ZIP_CREATE | ZIP_TRUNCATE, NULL) : NULL;
    if (!self.zip) {
        zip_source_free(output);
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(add_all(&self, root, error));
    if (zip_close(self.zip) < 0) {
        return fail_packing(&self, error);
    }
    self.zip = NULL;

    /* libzip writes nothing for an archive with no entries. */
    static const char empty[22] = "PK\005\006";
    if ((self.size == 0 && output_write(&self, empty, sizeof empty) < 0) || piece_send(&self) < 0) {
        return fail_packing(&self, error);
    }
    *summary = CUBBY_OBJECT_OF({"files", cubby_int(self.file_count)},
                               {"folders", cubby_int((int64_t)cubby_count(self.folders))},
                               {"bytes", cubby_int(self.done_bytes)},
                               {"skipped_count", cubby_int(self.skipped_count)},
                               {"skipped", cubby_value_ref(self.skipped)});
    return 0;
}
