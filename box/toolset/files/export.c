/* Files out of a box. Sizes and digests are taken here, from the bytes that really came. */
#include "box/toolset/files/transfer.h"

#include <cubby/encoding.h>
#include <cubby/host.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

/* The calls that replace these load OpenSSL's providers first, which takes longer than an export.
 */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

typedef struct reading {
    transfer_sink *sink; /* May be NULL. */
    void *user;
    size_t index;
    int64_t max_bytes;

    SHA256_CTX digest;
    file_info info;
    int64_t size; /* Over `max_bytes` if the file is, and then the rest means nothing. */
    char sha256[CUBBY_SHA256_HEX_SIZE];
} reading;

static int take_chunk(void *user, cubby_text bytes, cubby_error *error) {
    reading *reading = user;
    reading->size += (int64_t)bytes.size;
    SHA256_Update(&reading->digest, bytes.data, bytes.size);
    if (!reading->sink || reading->size > reading->max_bytes) {
        return 0;
    }
    return reading->sink(reading->user, reading->index, bytes, error);
}

static int read_start(files *files, int64_t length, reading *reading, cubby_wait wait,
                      cubby_error *error) {
    SHA256_Init(&reading->digest);
    CUBBY_TRY(files_download(files, 0, length, take_chunk, reading, wait, error));
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_Final(digest, &reading->digest);
    cubby_hex_encode(reading->sha256, digest, sizeof digest);
    return 0;
}

static int read_file(files *files, const char *path, reading *reading, cubby_wait wait,
                     cubby_error *error) {
    CUBBY_TRY(files_select(files, &(files_source){path, true}, wait, &reading->info, error));
    if (reading->info.size > reading->max_bytes) {
        reading->size = reading->info.size;
        return 0;
    }
    return read_start(files, reading->max_bytes + 1, reading, wait, error);
}

/* What was sent of a file that changed meanwhile may be half old and half new. It is good if the
 * file still begins with it, as a log does that has only grown. */
static int check_not_torn(files *files, const char *path, const reading *sent, cubby_wait wait,
                          cubby_error *error) {
    file_info now;
    int code = files_stat(files, path, cubby_wait_within(wait, FILES_SILENCE_MS), &now, error);
    if (code < 0 && !files_refused(code)) {
        return code;
    }
    if (code == 0 && now.inode == sent->info.inode && now.size == sent->info.size &&
        now.changed_ns == sent->info.changed_ns) {
        return 0;
    }
    reading again = {0};
    CUBBY_TRY(read_start(files, sent->size, &again, wait, error));
    if (sent->size < sent->info.size || strcmp(again.sha256, sent->sha256) != 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%.700s changed while it was being sent, so nothing was exported; export "
                          "it again when it is finished",
                          path);
    }
    return 0;
}

static int check_paths(const cubby_value *paths, cubby_error *error) {
    size_t count = cubby_count(paths);
    if (!cubby_value_is(paths, CUBBY_ARRAY) || count < 1 || count > TRANSFER_MAX_CALL_FILES) {
        return cubby_fail(error, CUBBY_INVALID, "an export takes a list of 1 to %d paths",
                          TRANSFER_MAX_CALL_FILES);
    }
    for (size_t i = 0; i < count; i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), NULL);
        if (!path) {
            return cubby_fail(error, CUBBY_INVALID,
                              "path %zu must be a string with no NUL character", i + 1);
        }
        const char *fault = cubby_export_path_fault(path);
        for (size_t j = 0; j < i && !fault; j++) {
            fault = cubby_value_equals(cubby_at(paths, j), cubby_at(paths, i)) ? "is listed twice"
                                                                               : NULL;
        }
        if (fault) {
            return cubby_fail(error, CUBBY_INVALID, "the path %.700s %s", path, fault);
        }
    }
    return 0;
}

static int fail_over_limit(transfer_cap cap, const char *path, int64_t size, int64_t total,
                           cubby_value **details, cubby_error *error) {
    bool alone = transfer_check_size(cap, path, size, true, error) < 0;
    int64_t limit = cap.bytes * (alone ? 1 : TRANSFER_FULL_FILES);
    int64_t actual = alone ? size : total + size;
    *details =
        CUBBY_OBJECT_OF({"limit_type", cubby_string(alone ? "file_bytes" : "collection_bytes")},
                        {"limit", cubby_int(limit)}, {"actual", cubby_int(actual)},
                        {"remaining", alone ? cubby_null() : cubby_int(limit - total)},
                        {"sandbox_paths", CUBBY_ARRAY_OF(cubby_string(path))});
    return alone ? CUBBY_LIMIT
                 : cubby_fail(error, CUBBY_LIMIT,
                              "%.700s brings the export to %lld bytes, and the limit is %lld, or "
                              "%d times %s--max-file-size",
                              path, (long long)actual, (long long)limit, TRANSFER_FULL_FILES,
                              cap.of_service ? "the box service's " : "");
}

int transfer_export(box *box, const cubby_value *paths, transfer_cap cap, transfer_sink *sink,
                    void *user, cubby_wait wait, cubby_value **result, cubby_error *error) {
    CUBBY_TRY(check_paths(paths, error));
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(box, cubby_wait_within(wait, FILES_SILENCE_MS), &files, error));
    CUBBY_AUTO_VALUE cubby_value *exported = cubby_array();
    int64_t total = 0;
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        reading reading = {sink, user, i, MIN(cap.bytes, cap.bytes * TRANSFER_FULL_FILES - total)};
        CUBBY_TRY(read_file(files, path, &reading, wait, error));
        if (reading.size > reading.max_bytes) {
            return fail_over_limit(cap, path, reading.size, total, result, error);
        }
        CUBBY_TRY(check_not_torn(files, path, &reading, wait, error));
        total += reading.size;
        cubby_array_push_take(exported, CUBBY_OBJECT_OF({"path", cubby_string(path)},
                                                        {"name", cubby_string(basename(path))},
                                                        {"size", cubby_int(reading.size)},
                                                        {"sha256", cubby_string(reading.sha256)},
                                                        {"device", cubby_int(reading.info.device)},
                                                        {"inode", cubby_int(reading.info.inode)}));
    }
    *result = CUBBY_OBJECT_OF({"files", CUBBY_MOVE(exported)});
    return 0;
}

static int remove_file(box *box, files *files, const cubby_value *file, cubby_wait wait,
                       cubby_error *error) {
    const char *path = cubby_get_string(file, "path", "");
    reading reading = {.max_bytes = engine_max_file_bytes(box_engine(box))};
    CUBBY_TRY(read_file(files, path, &reading, wait, error));
    if (reading.size > reading.max_bytes ||
        reading.info.device != cubby_get_int(file, "device", -1) ||
        reading.info.inode != cubby_get_int(file, "inode", -1) ||
        !cubby_text_equals(cubby_get_text(file, "sha256"), reading.sha256)) {
        return cubby_fail(error, CUBBY_INVALID, "%s has changed since it was accepted", path);
    }
    return files_remove_unchanged(files, path, &reading.info, wait, error);
}

int transfer_remove(box *box, const cubby_value *exported, cubby_wait wait, cubby_error *error) {
    AUTO_FILES files *files = NULL;
    CUBBY_TRY(files_open(box, cubby_wait_within(wait, FILES_SILENCE_MS), &files, error));
    CUBBY_AUTO_BUFFER cubby_buffer kept = cubby_buffer_init(4 * sizeof error->message);
    for (size_t i = 0; i < cubby_count(exported); i++) {
        cubby_error trouble;
        int code = remove_file(box, files, cubby_at(exported, i), wait, &trouble);
        if (code < 0 && !files_refused(code)) {
            return cubby_fail(error, code, "%s", trouble.message);
        }
        if (code < 0 && code != CUBBY_NOT_FOUND) {
            cubby_buffer_printf(&kept, "%s%s", kept.size ? "; " : "", trouble.message);
        }
    }
    return kept.size ? cubby_fail(error, CUBBY_INVALID, "kept in the box: %s", kept.data) : 0;
}
