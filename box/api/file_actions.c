/* Actions that move files in and out of a box. */
#include "box/api/actions.h"
#include "box/files/copy/zip.h"

#include <string.h>
#include <sys/param.h>

#define PROGRESS_GAP_MS 100
#define ZIP_HEADERS_BYTES ((int64_t)128 << 20)
#define ROOM_CHECK_BYTES ((int64_t)64 << 20)
#define EXPORT_ITEM_BYTES ((size_t)64 << 10) /* A stream keeps eight on their way. */
#define MAX_UPLOADS 128
#define MAX_UPLOAD_ID_BYTES 64

/* A path may come as bytes, since a name in a box need not be UTF-8. */
static int open_for_path(const api_request *request, files **files, const char **path,
                         cubby_error *error) {
    cubby_text text = cubby_get_text(request->data, "path");
    *path = text.data;
    if (text.size == 0 || cubby_text_has_nul(text)) {
        return cubby_fail(error, CUBBY_INVALID, "a path must not be empty or hold a NUL");
    }
    return files_open(request->box, request->wait, files, error);
}

static cubby_value *describe(const file_info *info) {
    const char *type = info->is_file ? "file" : info->is_folder ? "folder" : "other";
    return CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"size", cubby_int(info->size)},
                           {"mode", cubby_int(info->mode)});
}

int action_stat(const api_request *request, cubby_value **reply, cubby_error *error) {
    AUTO_FILES files *files = NULL;
    const char *path = NULL;
    CUBBY_TRY(open_for_path(request, &files, &path, error));
    file_info info;
    CUBBY_TRY(files_stat(files, path, request->wait, &info, error));
    *reply = describe(&info);
    return 0;
}

int action_list_files(const api_request *request, cubby_value **reply, cubby_error *error) {
    AUTO_FILES files *files = NULL;
    const char *path = NULL;
    CUBBY_TRY(open_for_path(request, &files, &path, error));
    return files_list(files, path, request->wait, reply, error);
}

int action_make_folder(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    AUTO_FILES files *files = NULL;
    const char *path = NULL;
    CUBBY_TRY(open_for_path(request, &files, &path, error));
    return files_make_folder(files, path, request->wait, error);
}

static int send_bytes(const api_request *request, size_t index, cubby_text bytes,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *item = CUBBY_OBJECT_OF(
        {"index", cubby_int((int64_t)index)}, {"bytes", cubby_bytes(bytes.data, bytes.size)});
    return request->send(request->send_user, item, error);
}

static int send_downloaded(void *user, cubby_text bytes, cubby_error *error) {
    return send_bytes(user, 0, bytes, error);
}

static int send_exported(void *user, size_t index, cubby_text bytes, cubby_error *error) {
    for (size_t at = 0; at < bytes.size; at += EXPORT_ITEM_BYTES) {
        cubby_text item = {bytes.data + at, MIN(bytes.size - at, EXPORT_ITEM_BYTES)};
        CUBBY_TRY(send_bytes(user, index, item, error));
    }
    return 0;
}

int action_download(const api_request *request, cubby_value **reply, cubby_error *error) {
    int64_t offset = 0;
    CUBBY_TRY(api_read_number(request, "offset", INT64_MAX, &offset, error));
    AUTO_FILES files *files = NULL;
    files_source source = {0};
    CUBBY_TRY(open_for_path(request, &files, &source.path, error));
    file_info info;
    CUBBY_TRY(files_select(files, &source, request->wait, &info, error));

    /* A file that grows must not make a copy endless; those in /proc claim to be empty. */
    int64_t end = info.size > 0 ? info.size : (int64_t)FILES_CHUNK_BYTES;
    CUBBY_TRY(files_download(files, offset, end - offset, send_downloaded, (void *)request,
                             request->wait, error));
    *reply = describe(&info);
    return 0;
}

static transfer_cap cap_of(const api_request *request) {
    int64_t own = engine_max_file_bytes(box_engine(request->box));
    int64_t asked = cubby_get_int(request->data, "max_file_bytes", 0);
    return asked > 0 && asked <= own ? (transfer_cap){asked} : (transfer_cap){own, true};
}

/* A limit's details do not fit an error, so they make the reply {over_limit, message}. */
int action_export(const api_request *request, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    int code = transfer_export(request->box, cubby_get(request->data, "paths"), cap_of(request),
                               send_exported, (void *)request, request->wait, &result, error);
    if (code < 0 && !result) {
        return code;
    }
    *reply = code < 0 ? CUBBY_OBJECT_OF({"over_limit", CUBBY_MOVE(result)},
                                        {"message", cubby_string(error->message)})
                      : CUBBY_MOVE(result);
    return 0;
}

int action_remove_exported(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)error;
    cubby_error trouble;
    if (transfer_remove(request->box, cubby_get(request->data, "files"), request->wait, &trouble) <
        0) {
        *reply = CUBBY_OBJECT_OF({"warning", cubby_string(trouble.message)});
    }
    return 0;
}

/* Between its chunks an upload rests in the table; a request that serves one takes it out. */
typedef struct upload {
    files *files;            /* For a file. A free place has neither this nor a zip. */
    cubby_value *attachment; /* The path that it wants, if the file is one. */
    bool is_zip;
    int zip_fd;
    int64_t offset;
    char id[MAX_UPLOAD_ID_BYTES + 1];
} upload;

struct upload_table {
    pthread_mutex_t mutex;
    upload resting[MAX_UPLOADS];
};

upload_table *upload_table_new(void) {
    upload_table *table = calloc(1, sizeof *table);
    if (table) {
        pthread_mutex_init(&table->mutex, NULL);
    }
    return table;
}

static void upload_clear(upload *upload) {
    files_clear(&upload->files);
    cubby_value_free(upload->attachment);
    if (upload->is_zip) {
        cubby_fd_clear(&upload->zip_fd);
    }
    *upload = (struct upload){0};
}

void upload_table_free(upload_table *table) {
    if (table) {
        for (size_t i = 0; i < MAX_UPLOADS; i++) {
            upload_clear(&table->resting[i]);
        }
        pthread_mutex_destroy(&table->mutex);
        free(table);
    }
}

static void upload_take_out(upload_table *table, const char *id, upload *taken) {
    CUBBY_LOCK(&table->mutex);
    for (size_t i = 0; i < MAX_UPLOADS; i++) {
        if (strcmp(table->resting[i].id, id) == 0) {
            *taken = table->resting[i];
            table->resting[i] = (upload){0};
            return;
        }
    }
}

/* A caller that has cancelled this piece may have dropped the upload already, and found nothing. */
static int upload_put_back(const api_request *request, upload *upload, cubby_error *error) {
    upload_table *table = request->caller->uploads;
    CUBBY_LOCK(&table->mutex);
    CUBBY_TRY(cubby_wait_check(request->wait, "the upload", error));
    for (size_t i = 0; i < MAX_UPLOADS; i++) {
        if (!table->resting[i].files && !table->resting[i].is_zip) {
            table->resting[i] = *upload;
            *upload = (struct upload){0};
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_BUSY, "a connection may have %d unfinished uploads",
                      MAX_UPLOADS);
}

static int fail_interrupted(cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID,
                      "the upload was interrupted, and nothing was written: start it again");
}

static int upload_renew(upload *upload, const char *id, cubby_error *error) {
    if (strlen(id) > MAX_UPLOAD_ID_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "an id has at most %d bytes", MAX_UPLOAD_ID_BYTES);
    }
    upload_clear(upload);
    memcpy(upload->id, id, strlen(id) + 1);
    return 0;
}

static int attachment_begin(const api_request *request, upload *upload, cubby_error *error) {
    CUBBY_TRY(files_open(request->box, request->wait, &upload->files, error));
    return transfer_import_begin(
        upload->files, cubby_get_string(request->data, "folder", "/workspace/inbox"),
        cubby_get_text(request->data, "name"), request->wait, &upload->attachment, error);
}

static int upload_begin(const api_request *request, upload *upload, cubby_error *error) {
    if (!cubby_get(request->data, "path") && cubby_get(request->data, "name")) {
        return attachment_begin(request, upload, error);
    }
    files_target target = {0};
    CUBBY_TRY(api_read_number(request, "mode", 0777, &target.mode, error));
    CUBBY_TRY(open_for_path(request, &upload->files, &target.path, error));
    return files_upload_begin(upload->files, &target, request->wait, error);
}

static int upload_add(const api_request *request, upload *upload, bool last, cubby_value **reply,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    CUBBY_TRY(cubby_value_to_bytes(cubby_get(request->data, "bytes"), &bytes, error));
    upload->offset += (int64_t)cubby_as_text(bytes).size;
    const char *wanted = cubby_as_string(upload->attachment, NULL);
    if (wanted) {
        int64_t stated = cubby_get_int(request->data, "size", 0);
        CUBBY_TRY(transfer_check_size(cap_of(request), basename(wanted),
                                      MAX(stated, upload->offset), last || stated >= upload->offset,
                                      error));
    }
    CUBBY_TRY(files_upload_write(upload->files, cubby_as_text(bytes), request->wait, error));
    if (!last) {
        return upload_put_back(request, upload, error);
    }
    if (!wanted) {
        return files_upload_finish(upload->files, request->wait, error);
    }
    CUBBY_TRY(transfer_import_finish(upload->files, wanted, request->wait, reply, error));
    cubby_object_set_take(*reply, "size", cubby_int(upload->offset));
    return 0;
}

int action_import(const api_request *request, cubby_value **reply, cubby_error *error) {
    CUBBY_CLEANUP(upload_clear) upload upload = {0};
    CUBBY_TRY(attachment_begin(request, &upload, error));
    return upload_add(request, &upload, true, reply, error);
}

/* Takes out the upload, if any, that a piece continues. */
static int piece_open(const api_request *request, const char **id, int64_t *offset, upload *upload,
                      cubby_error *error) {
    CUBBY_TRY(api_need_string(request, "id", id, error));
    CUBBY_TRY(api_read_number(request, "offset", INT64_MAX, offset, error));
    upload_take_out(request->caller->uploads, *id, upload);
    return 0;
}

int action_upload(const api_request *request, cubby_value **reply, cubby_error *error) {
    const char *id = NULL;
    int64_t offset = 0;
    CUBBY_CLEANUP(upload_clear) upload upload = {0};
    CUBBY_TRY(piece_open(request, &id, &offset, &upload, error));
    if (offset == 0) {
        CUBBY_TRY(upload_renew(&upload, id, error));
        CUBBY_TRY(upload_begin(request, &upload, error));
    } else if (!upload.files || upload.offset != offset) {
        return fail_interrupted(error);
    }
    return upload_add(request, &upload, cubby_get_bool(request->data, "last", false), reply, error);
}

typedef struct relay {
    const api_request *request;
    int64_t next_ms;
} relay;

static int relay_take(const relay *self, cubby_value *made, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *item = made;
    return self->request->send(self->request->send_user, item, error);
}

static int relay_progress(void *user, const char *stage, int64_t done, int64_t total,
                          cubby_error *error) {
    relay *self = user;
    if (cubby_now_ms() < self->next_ms) {
        return 0;
    }
    self->next_ms = cubby_now_ms() + PROGRESS_GAP_MS;
    return relay_take(self,
                      CUBBY_OBJECT_OF({"stage", cubby_string(stage)}, {"done", cubby_int(done)},
                                      {"total", cubby_int(total)}),
                      error);
}

static int relay_piece(void *user, int64_t offset, cubby_text bytes, cubby_error *error) {
    return relay_take(user,
                      CUBBY_OBJECT_OF({"offset", cubby_int(offset)},
                                      {"bytes", cubby_bytes(bytes.data, bytes.size)}),
                      error);
}

int action_pack(const api_request *request, cubby_value **reply, cubby_error *error) {
    AUTO_FILES files *files = NULL;
    const char *path = NULL;
    CUBBY_TRY(open_for_path(request, &files, &path, error));
    file_info root;
    CUBBY_TRY(files_stat(files, path, request->wait, &root, error));
    copy_side side = copy_side_in_box(files, path, request->wait);
    relay out = {request};
    return copy_pack(&side, &root, relay_piece, &out, (copy_progress){relay_progress, &out}, reply,
                     error);
}

/* For a zip, `offset` counts the bytes that have come since the disk was last looked at. */
int action_zip_piece(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    const char *id = NULL;
    int64_t offset = 0;
    CUBBY_CLEANUP(upload_clear) upload upload = {0};
    CUBBY_TRY(piece_open(request, &id, &offset, &upload, error));
    if (cubby_get_bool(request->data, "first", false)) {
        CUBBY_TRY(upload_renew(&upload, id, error));
        CUBBY_TRY(copy_scratch_open(engine_state_fd(box_engine(request->box)), ".", &upload.zip_fd,
                                    error));
        upload.is_zip = true;
    }
    if (!upload.is_zip) {
        return fail_interrupted(error);
    }
    int64_t limit = copy_box_limit(request->box);
    if (offset - ZIP_HEADERS_BYTES > limit) {
        return cubby_fail(error, CUBBY_LIMIT, "the copy is over the box's disk limit of %lld MiB",
                          (long long)limit >> 20);
    }
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    CUBBY_TRY(cubby_value_to_bytes(cubby_get(request->data, "bytes"), &bytes, error));
    upload.offset += (int64_t)cubby_as_text(bytes).size;
    if (upload.offset > ROOM_CHECK_BYTES) {
        upload.offset = 0;
        CUBBY_TRY(box_check_room(request->box, request->wait, error));
    }
    CUBBY_TRY(copy_piece_store(&upload.zip_fd, offset, cubby_as_text(bytes), error));
    return upload_put_back(request, &upload, error);
}

int action_unpack(const api_request *request, cubby_value **reply, cubby_error *error) {
    const char *id = NULL;
    CUBBY_TRY(api_need_string(request, "id", &id, error));
    CUBBY_CLEANUP(upload_clear) upload upload = {0};
    upload_take_out(request->caller->uploads, id, &upload);
    if (!upload.is_zip) {
        return fail_interrupted(error);
    }
    relay out = {request};
    copy_unpacking options = {copy_box_limit(request->box),
                              cubby_get_string(request->data, "encoding", NULL),
                              .progress = {relay_progress, &out}};
    CUBBY_TRY(api_read_number(request, "mode", 0777, &options.root_mode, error));
    const char *path = NULL;
    CUBBY_TRY(open_for_path(request, &upload.files, &path, error));
    copy_side side = copy_side_in_box(upload.files, path, request->wait);
    return copy_unpack(upload.zip_fd, &side, &options, reply, error);
}
