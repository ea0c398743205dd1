/* The one user of libzip here: judges every entry before it unpacks any. */
#include "tools/package/archive.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/stat.h>
#include <zip.h>

#define PATH_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._+-"
#define DEFLATE_LEVEL 6

/* Noon on 1 January 2000, a time that exists in every zone. */
#define FIXED_DOS_TIME (12 << 11)
#define FIXED_DOS_DATE (20 << 9 | 1 << 5 | 1)

static void zip_clear(zip_t **zip) {
    if (*zip != NULL) {
        zip_discard(*zip);
    }
}

static void source_clear(zip_source_t **source) {
    zip_source_free(*source);
}

static void member_clear(zip_file_t **member) {
    if (*member != NULL) {
        zip_fclose(*member);
    }
}

static int refuse(const char *path, const char *reason, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *name =
        cubby_string_text(cubby_text_head_bytes(cubby_text_of(path), ARCHIVE_MAX_PATH_BYTES));
    CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(name);
    return cubby_fail(error, CUBBY_INVALID, "the entry %s %s", cubby_as_text(quoted).data, reason);
}

static int open_bytes(cubby_text bytes, int flags, zip_t **zip, cubby_error *error) {
    CUBBY_CLEANUP(zip_error_fini) zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_buffer_create(bytes.data, bytes.size, 0, &cause);
    *zip = source != NULL ? zip_open_from_source(source, ZIP_RDONLY | flags, &cause) : NULL;
    if (*zip == NULL) {
        zip_source_free(source);
        return cubby_fail(error, CUBBY_INVALID, "it is cut off, damaged or not a zip archive (%s)",
                          zip_error_strerror(&cause));
    }
    return 0;
}

static int check_path(const char *path, cubby_error *error) {
    if (strlen(path) > ARCHIVE_MAX_PATH_BYTES) {
        return refuse(path, "has a path over 255 bytes", error);
    }
    const char *part = path;
    do {
        size_t size = strcspn(part, "/");
        if (size <= 2 && strspn(part, ".") >= size) {
            return refuse(path, "has a path that could escape the package's folder", error);
        }
        if (strspn(part, PATH_CHARACTERS) < size) {
            return refuse(path, "has a path with more than letters, digits and \"._+-\"", error);
        }
        part += size + (part[size] == '/');
    } while (*part != '\0');
    return 0;
}

static bool is_folder(const char *path) {
    return cubby_text_ends_with(cubby_text_of(path), "/");
}

/* Whether `outer` is a file where `inner` needs a folder. */
static bool is_in_the_way(const char *outer, const char *inner) {
    return cubby_text_starts_with(cubby_text_of(inner), outer) && inner[strlen(outer)] == '/';
}

static int check_unique(zip_t *zip, zip_uint64_t index, const char *path, cubby_error *error) {
    for (zip_uint64_t i = 0; i < index; i++) {
        const char *earlier = zip_get_name(zip, i, ZIP_FL_ENC_RAW);
        if (strcmp(earlier, path) == 0) {
            return refuse(path, "is a duplicate", error);
        }
        if (is_in_the_way(earlier, path) || is_in_the_way(path, earlier)) {
            return refuse(path, "uses one name for both a file and a folder", error);
        }
    }
    return 0;
}

static int check_entry(zip_t *zip, zip_uint64_t index, size_t *total, cubby_error *error) {
    zip_stat_t entry;
    zip_uint32_t attributes = 0;
    if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &entry) != 0 ||
        zip_file_get_external_attributes(zip, index, 0, NULL, &attributes) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "entry %zu is damaged (%s)", (size_t)index + 1,
                          zip_strerror(zip));
    }
    CUBBY_TRY(check_path(entry.name, error));
    CUBBY_TRY(check_unique(zip, index, entry.name, error));

    mode_t type = (attributes >> 16) & S_IFMT;
    if (type != 0 && type != (is_folder(entry.name) ? S_IFDIR : S_IFREG)) {
        return refuse(entry.name, type == S_IFLNK ? "is a link" : "is not a regular file", error);
    }
    if (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE) {
        return refuse(entry.name, "is neither stored nor deflated", error);
    }
    if (entry.size > ARCHIVE_MAX_FILE_BYTES) {
        return refuse(entry.name, "unpacks to more than the limit of 16 MiB", error);
    }
    if (entry.comp_size < entry.size && entry.comp_size * ARCHIVE_MAX_RATIO < entry.size) {
        return refuse(entry.name, "unpacks to more than 100 times its packed size", error);
    }
    *total += entry.size;
    if (*total > ARCHIVE_MAX_BYTES) {
        return refuse(entry.name, "takes the package past the limit of 64 MiB unpacked", error);
    }
    return 0;
}

static int check_entries(cubby_text bytes, cubby_error *error) {
    CUBBY_CLEANUP(zip_clear) zip_t *zip = NULL;
    CUBBY_TRY(open_bytes(bytes, 0, &zip, error));
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(zip, 0);
    if (count > ARCHIVE_MAX_ENTRIES) {
        return cubby_fail(error, CUBBY_INVALID, "it has %zu entries, and the limit is %d",
                          (size_t)count, ARCHIVE_MAX_ENTRIES);
    }
    size_t total = 0;
    for (zip_uint64_t i = 0; i < count; i++) {
        CUBBY_TRY(check_entry(zip, i, &total, error));
    }
    return 0;
}

static int unpack_entry(zip_t *zip, zip_uint64_t index, cubby_value *files, cubby_error *error) {
    zip_stat_t entry;
    if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &entry) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is damaged (%s)", zip_strerror(zip));
    }
    if (is_folder(entry.name)) {
        return 0;
    }
    /* Asking for one byte more catches a size that lies, and makes libzip check the CRC. */
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(ARCHIVE_MAX_FILE_BYTES + 1);
    char *data = cubby_buffer_extend(&content, entry.size + 1);
    CUBBY_TRY(cubby_buffer_check(&content, "an entry", error));
    CUBBY_CLEANUP(member_clear) zip_file_t *member = zip_fopen_index(zip, index, 0);
    if (member == NULL || zip_fread(member, data, entry.size + 1) != (zip_int64_t)entry.size ||
        zip_fread(member, data + entry.size, 1) != 0) {
        return refuse(entry.name, "is damaged, encrypted or not of its stated size", error);
    }
    cubby_buffer_truncate(&content, entry.size);
    cubby_object_set_take(files, entry.name, cubby_bytes_take(&content));
    return cubby_value_failed(files) ? cubby_fail_memory(error) : 0;
}

int archive_read(cubby_text bytes, cubby_value **files, cubby_error *error) {
    if (bytes.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is empty, so it was cut off");
    }
    /* libzip's own consistency check names no entry, so it comes second. */
    CUBBY_TRY(check_entries(bytes, error));
    CUBBY_CLEANUP(zip_clear) zip_t *zip = NULL;
    CUBBY_TRY(open_bytes(bytes, ZIP_CHECKCONS, &zip, error));

    CUBBY_AUTO_VALUE cubby_value *found = cubby_object();
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); i++) {
        CUBBY_TRY(unpack_entry(zip, (zip_uint64_t)i, found, error));
    }
    *files = CUBBY_MOVE(found);
    return 0;
}

static int add_file(zip_t *zip, const char *path, cubby_text content, cubby_error *error) {
    zip_source_t *source = zip_source_buffer(zip, content.data, content.size, 0);
    zip_int64_t added = source != NULL ? zip_file_add(zip, path, source, 0) : -1;
    if (added < 0) {
        zip_source_free(source);
    }
    zip_uint64_t index = (zip_uint64_t)added;
    zip_uint32_t attributes = (zip_uint32_t)(S_IFREG | 0644) << 16;
    if (added < 0 || zip_file_set_dostime(zip, index, FIXED_DOS_TIME, FIXED_DOS_DATE, 0) != 0 ||
        zip_file_set_external_attributes(zip, index, 0, ZIP_OPSYS_UNIX, attributes) != 0 ||
        zip_set_file_compression(zip, index, ZIP_CM_DEFLATE, DEFLATE_LEVEL) != 0) {
        return cubby_fail(error, CUBBY_SYSTEM, "cannot pack %s: %s", path, zip_strerror(zip));
    }
    return 0;
}

static int copy_out(zip_source_t *source, cubby_buffer *out, cubby_error *error) {
    zip_stat_t made;
    if (zip_source_stat(source, &made) != 0 || zip_source_open(source) != 0) {
        return cubby_fail_memory(error);
    }
    char *data = cubby_buffer_extend(out, made.size);
    bool whole = data != NULL && zip_source_read(source, data, made.size) == (zip_int64_t)made.size;
    zip_source_close(source);
    CUBBY_TRY(cubby_buffer_check(out, "the package", error));
    return whole ? 0 : cubby_fail_memory(error);
}

int archive_write(const cubby_value *files, cubby_buffer *out, cubby_error *error) {
    CUBBY_CLEANUP(source_clear) zip_source_t *source = zip_source_buffer_create(NULL, 0, 0, NULL);
    CUBBY_CLEANUP(zip_clear)
    zip_t *zip = source != NULL ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL;
    if (zip == NULL) {
        return cubby_fail_memory(error);
    }
    zip_source_keep(source);
    for (size_t i = 0; i < cubby_count(files); i++) {
        cubby_text content = cubby_as_text(cubby_at(files, i));
        CUBBY_TRY(add_file(zip, cubby_key_at(files, i).data, content, error));
    }
    if (zip_close(zip) != 0) {
        return cubby_fail(error, CUBBY_SYSTEM, "cannot pack: %s", zip_strerror(zip));
    }
    zip = NULL;
    return copy_out(source, out, error);
}
