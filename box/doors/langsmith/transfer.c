/* The data routes that move a file in or out, in flat memory. */
#include "box/doors/langsmith/range.h"
#include "box/doors/langsmith/routes.h"
#include "box/files/files.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

int api_file_failure(api_call *call, const char *error_type, int code) {
    if (code == CUBBY_NOT_FOUND) {
        return api_fail_as(call, 404, "FileNotFound", code);
    }
    return api_fail_as(call, code == CUBBY_DENIED ? 403 : 400, error_type, code);
}

static int path_get(const api_call *call, const char **path, cubby_error *error) {
    *path = door_query(call->request, "path");
    return *path && **path
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "the query needs a `path`, with no NUL");
}

typedef struct upload {
    files *files;
    cubby_wait wait;
    bool has_file;
} upload;

static int piece_add(void *user, const char *field, cubby_text piece, cubby_error *error) {
    upload *upload = user;
    if (strcmp(field, "file") != 0) {
        return 0;
    }
    upload->has_file = true;
    return files_upload_write(upload->files, piece, upload->wait, error);
}

static int upload_run(api_call *call, upload *upload, const char *path, cubby_error *error) {
    CUBBY_TRY(files_upload_begin(upload->files, &(files_target){path}, call->wait, error));
    CUBBY_TRY(door_read_form(call->request, piece_add, upload, error));
    if (!upload->has_file) {
        return cubby_fail(error, CUBBY_INVALID, "the form needs a part named `file`");
    }
    return files_upload_finish(upload->files, call->wait, error);
}

int api_upload(api_call *call, cubby_error *error) {
    const char *path;
    CUBBY_TRY(path_get(call, &path, error));
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(call->box, call->wait, &files, error));
    int result = upload_run(call, &(upload){files, call->wait}, path, error);
    if (result < 0) {
        return api_file_failure(call, "WriteError", result);
    }
    return api_reply_take(call, 200, CUBBY_OBJECT_OF({"path", cubby_string(path)}), error);
}

/* What tells one version of a file from the next. */
typedef struct version {
    char tag[80];
    char date[64];
} version;

static version version_of(const file_info *info) {
    version made = {0};
    snprintf(made.tag, sizeof made.tag, "\"%llx-%llx-%llx-%llx\"", (long long)info->inode,
             (long long)info->size, (long long)info->modified_ns, (long long)info->changed_ns);
    time_t seconds = (time_t)(info->modified_ns / 1000000000);
    struct tm parts;
    if (gmtime_r(&seconds, &parts)) {
        strftime(made.date, sizeof made.date, "%a, %d %b %Y %T GMT", &parts);
    }
    return made;
}

typedef struct download {
    door_request *request;
    int64_t left;
} download;

static int chunk_send(void *user, cubby_text bytes, cubby_error *error) {
    download *download = user;
    download->left -= (int64_t)bytes.size;
    return door_write(download->request, bytes, error);
}

static int span_send(api_call *call, files *files, int status, int64_t start, int64_t end,
                     cubby_error *error) {
    download download = {call->request, end - start};
    CUBBY_TRY(api_reply_stream(call, status, "application/octet-stream", download.left, error));
    if (cubby_text_equals(cubby_get_text(door_head(call->request), "method"), "HEAD")) {
        return 0;
    }
    CUBBY_TRY(files_download(files, start, end - start, chunk_send, &download, call->wait, error));
    return download.left ? cubby_fail(error, CUBBY_SYSTEM, "the file shrank as it was read") : 0;
}

int api_download(api_call *call, cubby_error *error) {
    door_request *request = call->request;
    const char *path;
    CUBBY_TRY(path_get(call, &path, error));
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(call->box, call->wait, &files, error));
    file_info info;
    int result = files_select(files, &(files_source){path}, call->wait, &info, error);
    if (result < 0) {
        return api_file_failure(call, "ReadError", result);
    }
    version now = version_of(&info);
    door_set_header(request, "ETag", now.tag);
    door_set_header(request, "Last-Modified", now.date);
    door_set_header(request, "Accept-Ranges", "bytes");
    door_set_header(request, "X-Content-Type-Options", "nosniff");
    const char *known = door_header(request, "if-none-match");
    if (known && (strstr(known, now.tag) || strcmp(known, "*") == 0)) {
        return api_reply_take(call, 304, NULL, error);
    }
    const char *pinned = door_header(request, "if-range");
    bool same = !pinned || strcmp(pinned, now.tag) == 0 || strcmp(pinned, now.date) == 0;
    int64_t start = 0, end = info.size;
    int status = same ? range_parse(door_header(request, "range"), info.size, &start, &end) : 200;
    char span[80];
    if (status == 416) {
        snprintf(span, sizeof span, "bytes */%lld", (long long)info.size);
        door_set_header(request, "Content-Range", span);
        cubby_fail(error, CUBBY_INVALID, "the range starts past the end of the file");
        return api_fail_as(call, 416, "RangeNotSatisfiable", CUBBY_INVALID);
    }
    if (status == 206) {
        snprintf(span, sizeof span, "bytes %lld-%lld/%lld", (long long)start, (long long)end - 1,
                 (long long)info.size);
        door_set_header(request, "Content-Range", span);
    }
    return span_send(call, files, status, start, end, error);
}
