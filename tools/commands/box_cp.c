/* `cubby box cp`. Only regular files and folders are copied, and what a box lists never decides
 * where outside the destination a byte lands. */
#include "tools/commands/box.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define CHUNK_BYTES ((size_t)1 << 20)
#define MAX_DEPTH 128
#define STANDARD_STREAM "-"

static cubby_value *path_data(const char *path) {
    return CUBBY_OBJECT_OF({"path", cubby_bytes(path, strlen(path))});
}

static int ask(const box_command *command, const char *action, const char *path,
               cubby_value **reply, cubby_error *error) {
    return box_command_call_take(command, action, path_data(path), cubby_wait_for(BOX_CALL_MS),
                                 reply, error);
}

static bool is_folder(const cubby_value *entry) {
    return cubby_text_equals(cubby_get_text(entry, "type"), "folder");
}

/* Appends where `source` goes in the folder `folder`. A source such as "a/." gives its contents. */
static void append_inside(cubby_buffer *out, const char *folder, const char *source) {
    cubby_text name = cubby_text_of(source);
    while (cubby_text_ends_with(name, "/")) {
        name.size--;
    }
    const char *slash = memrchr(name.data, '/', name.size);
    name = slash ? (cubby_text){slash + 1, name.size - (size_t)(slash + 1 - name.data)} : name;
    bool named = name.size > 2 || strspn(name.data, ".") < name.size;
    cubby_buffer_printf(out, "%s/%.*s", folder, named ? (int)name.size : 1,
                        named ? name.data : ".");
}

static int upload_file(const box_command *command, int fd, const char *target, mode_t mode,
                       cubby_error *error) {
    CUBBY_AUTO_FREE char *chunk = malloc(CHUNK_BYTES);
    if (!chunk) {
        return cubby_fail_memory(error);
    }
    for (int64_t offset = 0;;) {
        size_t size = 0;
        ssize_t count = 0;
        while (size < CHUNK_BYTES && (count = read(fd, chunk + size, CHUNK_BYTES - size)) > 0) {
            size += (size_t)count;
        }
        if (count < 0) {
            return cubby_fail_errno(error, "cannot read the bytes for %s", target);
        }
        cubby_value *data = CUBBY_OBJECT_OF(
            {"id", cubby_string("cp")}, {"path", cubby_bytes(target, strlen(target))},
            {"mode", cubby_int(mode & 0777)}, {"offset", cubby_int(offset)},
            {"bytes", cubby_bytes(chunk, size)}, {"last", cubby_bool(count == 0)});
        CUBBY_TRY(box_command_call_take(command, "upload", data, cubby_wait_for(BOX_CALL_MS), NULL,
                                        error));
        if (count == 0) {
            return 0;
        }
        offset += (int64_t)size;
    }
}

static void skip(const char *path) {
    cubby_log(CUBBY_LOG_WARNING, "skipped %s, which is neither a file nor a folder", path);
}

static int upload_entry(const box_command *command, const FTSENT *entry, const char *target,
                        cubby_error *error) {
    if (entry->fts_info == FTS_D) {
        return ask(command, "make_folder", target, NULL, error);
    }
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
        errno = entry->fts_errno;
        return cubby_fail_errno(error, "cannot read %s", entry->fts_path);
    }
    if (entry->fts_info == FTS_DP) {
        return 0;
    }
    if (entry->fts_info != FTS_F && entry->fts_level > 0) {
        skip(entry->fts_path);
        return 0;
    }
    CUBBY_AUTO_CLOSE int fd = open(entry->fts_accpath, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot read %s", entry->fts_path);
    }
    return upload_file(command, fd, target, entry->fts_statp->st_mode, error);
}

static void walk_clear(FTS **walk) {
    if (*walk) {
        fts_close(*walk);
    }
}

static int copy_in(const box_command *command, char *source, const char *destination,
                   cubby_error *error) {
    if (strcmp(source, STANDARD_STREAM) == 0) {
        return upload_file(command, STDIN_FILENO, destination, 0, error);
    }
    CUBBY_AUTO_VALUE cubby_value *there = NULL;
    (void)ask(command, "stat", destination, &there, NULL);
    CUBBY_AUTO_BUFFER cubby_buffer target = cubby_buffer_init(PATH_MAX);
    if (is_folder(there) || cubby_text_ends_with(cubby_text_of(destination), "/")) {
        append_inside(&target, destination, source);
    } else {
        cubby_buffer_append_string(&target, destination);
    }
    size_t root_size = target.size;
    CUBBY_CLEANUP(walk_clear)
    FTS *walk =
        fts_open((char *[]){source, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk) {
        return cubby_fail_errno(error, "cannot read %s", source);
    }
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        cubby_buffer_truncate(&target, root_size);
        if (entry->fts_level > 0) {
            cubby_buffer_printf(&target, "/%s", entry->fts_path + strlen(source));
        }
        CUBBY_TRY(cubby_buffer_check(&target, "a path", error));
        CUBBY_TRY(upload_entry(command, entry, target.data, error));
    }
    return errno ? cubby_fail_errno(error, "cannot read %s", source) : 0;
}

static int write_item(void *user, const cubby_value *item, cubby_error *error) {
    return fd_write_all(*(int *)user, cubby_get_text(item, "bytes"), cubby_wait_forever(),
                        "the copy", error);
}

static int download_to(const box_command *command, const char *source, int fd, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = path_data(source);
    cubby_object_set_take(data, "box", cubby_value_ref(cubby_get(command->box, "id")));
    return client_stream(command->client, "download", data, write_item, &fd, cubby_wait_forever(),
                         NULL, error);
}

/* The copy gets its name only once it is whole, and replaces a link instead of following it. */
static int download_file(const box_command *command, const char *source, const cubby_value *entry,
                         const char *target, cubby_error *error) {
    char random[17];
    cubby_random_hex(random, sizeof random);
    CUBBY_AUTO_BUFFER cubby_buffer draft = cubby_buffer_init(PATH_MAX);
    cubby_buffer_printf(&draft, "%.*s.cubby-%s", (int)(basename(target) - target), target, random);
    CUBBY_TRY(cubby_buffer_check(&draft, "a path", error));
    mode_t mode = cubby_get_int(entry, "mode", 0) & S_IXUSR ? 0777 : 0666;
    CUBBY_AUTO_CLOSE int fd = open(draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot write %s", target);
    }
    int result = download_to(command, source, fd, error);
    if (result == 0 && rename(draft.data, target) < 0) {
        result = cubby_fail_errno(error, "cannot write %s", target);
    }
    if (result < 0) {
        unlink(draft.data);
    }
    return result;
}

static int make_local_folder(const char *path, int depth, cubby_error *error) {
    struct stat status;
    if (depth > MAX_DEPTH) {
        return cubby_fail(error, CUBBY_LIMIT, "folders are nested over %d deep", MAX_DEPTH);
    }
    if (mkdir(path, 0777) < 0 &&
        (errno != EEXIST || lstat(path, &status) < 0 || !S_ISDIR(status.st_mode))) {
        return cubby_fail_errno(error, "cannot make the folder %s", path);
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH.
static int download_folder(const box_command *command, const char *source, const char *target,
                           int depth, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *listing = NULL;
    CUBBY_TRY(ask(command, "list_files", source, &listing, error));
    const cubby_value *entries = cubby_get(listing, "entries");
    if (cubby_get_int(listing, "total", 0) > (int64_t)cubby_count(entries)) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "%s has over %zu entries: pack it with `cubby box exec BOX tar c`",
                          source, cubby_count(entries));
    }
    CUBBY_TRY(make_local_folder(target, depth, error));
    for (size_t i = 0; i < cubby_count(entries); i++) {
        const cubby_value *entry = cubby_at(entries, i);
        const char *name =
            cubby_get_text(entry, cubby_get(entry, "raw_name") ? "raw_name" : "name").data;
        CUBBY_AUTO_BUFFER cubby_buffer from = cubby_buffer_init(PATH_MAX);
        CUBBY_AUTO_BUFFER cubby_buffer to = cubby_buffer_init(PATH_MAX);
        cubby_buffer_printf(&from, "%s/%s", source, name);
        append_inside(&to, target, name);
        CUBBY_TRY(cubby_buffer_check(from.failure ? &from : &to, "a path", error));
        if (is_folder(entry)) {
            CUBBY_TRY(download_folder(command, from.data, to.data, depth + 1, error));
        } else if (cubby_text_equals(cubby_get_text(entry, "type"), "file")) {
            CUBBY_TRY(download_file(command, from.data, entry, to.data, error));
        } else {
            skip(from.data);
        }
    }
    return 0;
}

static int copy_out(const box_command *command, const char *source, const char *destination,
                    cubby_error *error) {
    if (strcmp(destination, STANDARD_STREAM) == 0) {
        return download_to(command, source, STDOUT_FILENO, error);
    }
    struct stat there = {0};
    bool exists = stat(destination, &there) == 0;
    if (exists && !S_ISDIR(there.st_mode) && !S_ISREG(there.st_mode)) {
        CUBBY_AUTO_CLOSE int fd = open(destination, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return fd < 0 ? cubby_fail_errno(error, "cannot write %s", destination)
                      : download_to(command, source, fd, error);
    }
    CUBBY_AUTO_VALUE cubby_value *entry = NULL;
    CUBBY_TRY(ask(command, "stat", source, &entry, error));
    CUBBY_AUTO_BUFFER cubby_buffer target = cubby_buffer_init(PATH_MAX);
    if (S_ISDIR(there.st_mode) || cubby_text_ends_with(cubby_text_of(destination), "/")) {
        CUBBY_AUTO_CLOSE int fd = -1;
        CUBBY_TRY(folder_open_made(AT_FDCWD, destination, 0777, &fd, error));
        append_inside(&target, destination, source);
    } else {
        /* A link that the user named is followed, as cp does. */
        CUBBY_AUTO_FREE char *resolved = realpath(destination, NULL);
        cubby_buffer_append_string(&target, resolved ? resolved : destination);
    }
    CUBBY_TRY(cubby_buffer_check(&target, "a path", error));
    const char *path = cubby_buffer_text(&target).data;
    return is_folder(entry) ? download_folder(command, source, path, 0, error)
                            : download_file(command, source, entry, path, error);
}

/* The colon in BOX:PATH, or NULL for a path here. A reuse key may hold colons too. */
static char *find_colon(char *word) {
    if (*word == '/' || *word == '.') {
        return NULL;
    }
    char *before_root = strstr(word, ":/");
    return before_root ? before_root : strrchr(word, ':');
}

int box_cp_run(int argc, char **argv) {
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box cp [OPTIONS] BOX:PATH DESTINATION\n"
                     "       cubby box cp [OPTIONS] SOURCE BOX:PATH\n\n"
                     "Copies a file, or a folder with its files. A relative PATH starts at\n"
                     "/workspace, and - is standard input or output.",
                     .min_arguments = 2, .max_arguments = 2, .may_create = true};
    int status = box_command_parse(&command, &verb, argc, argv);
    if (status >= 0) {
        return status;
    }
    char *source = command.line.arguments[0];
    char *destination = command.line.arguments[1];
    bool outward = find_colon(source);
    char *colon = find_colon(outward ? source : destination);
    if (!colon || (outward && find_colon(destination))) {
        return command_misuse("exactly one of the two must be BOX:PATH; start a path on this "
                              "machine with ./ if it has a colon");
    }
    *colon = '\0';
    const char *path = colon[1] ? colon + 1 : ".";
    cubby_error error;
    if (box_command_find(&command, outward ? source : destination, &error) < 0 ||
        (outward ? copy_out(&command, path, destination, &error)
                 : copy_in(&command, source, path, &error)) < 0) {
        return command_fail(&error);
    }
    return EXIT_DONE;
}
