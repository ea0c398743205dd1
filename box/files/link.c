/* Starting the file service, and requests to it. */
#include "box/files/link.h"

#include "box/init/files/wire.h"

#include <limits.h>
#include <string.h>

#define EXIT_NOTICE_MS 1000
#define MAX_AUDITED_USES 20 /* A whole export; a large folder must not push all else out. */
#define SEND_BUFFER_BYTES (2 << 20)

int files_open(box *box, cubby_wait wait, files **opened, cubby_error *error) {
    AUTO_FILES files *files = calloc(1, sizeof *files);
    if (!files) {
        return cubby_fail_memory(error);
    }
    int pair[2] = {-1, -1};
    int made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    files->fd = pair[0];
    CUBBY_AUTO_CLOSE int theirs = pair[1];
    if (made < 0) {
        return cubby_fail_errno(error, "cannot connect to " FILE_WIRE_PEER);
    }
    /* With room for several pieces of an upload, the two ends wake each other less often. */
    (void)setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    process_spec spec = {.file_service = true, .fds = &theirs, .fd_count = 1, .tail_bytes = 4096};
    CUBBY_TRY(process_start(box, &spec, wait, &files->service, error));
    *opened = CUBBY_MOVE(files);
    return 0;
}

void files_close(files *files) {
    if (!files) {
        return;
    }
    cubby_fd_clear(&files->fd);
    if (files->service) {
        process_kill(files->service);
        process_release(files->service);
    }
    free(files);
}

void files_clear(files **files) {
    files_close(CUBBY_MOVE(*files));
}

bool files_refused(int code) {
    return code == CUBBY_NOT_FOUND || code == CUBBY_DENIED || code == CUBBY_EXISTS ||
           code == CUBBY_TOO_LARGE || code == CUBBY_LIMIT || code == CUBBY_SYSTEM ||
           code == CUBBY_INVALID;
}

int files_distrust(files *files, cubby_error *error) {
    cubby_fd_clear(&files->fd);
    return cubby_fail(error, CUBBY_REMOTE, FILE_WIRE_PEER " gave a malformed reply");
}

int files_fail_broken(files *files, int code, cubby_wait wait, cubby_error *error) {
    cubby_fd_clear(&files->fd);
    if (code != CUBBY_DISCONNECTED) {
        return code;
    }
    (void)process_wait(files->service, cubby_wait_within(wait, EXIT_NOTICE_MS), NULL);
    process_status status = process_inspect(files->service);
    return cubby_fail(error, CUBBY_UNAVAILABLE, FILE_WIRE_PEER " ended early: %s",
                      *status.notice ? status.notice : "something in the box killed it");
}

static void audit_use(files *files, const char *operation, const char *path) {
    static const struct {
        const char *operation, *verb;
    } verbs[] = {{"select", "read"},   {"read_lines", "read"}, {"upload_begin", "write"},
                 {"change", "write"},  {"append", "write"},    {"undo", "undo"},
                 {"remove", "delete"}, {"glob", "glob"},       {"grep", "grep"},
                 {"upload", "write"}};
    for (size_t i = 0; path && files->service && i < CUBBY_COUNT(verbs); i++) {
        if (strcmp(operation, verbs[i].operation) == 0 && files->audited_uses < MAX_AUDITED_USES) {
            files->audited_uses++;
            process_audit_file(files->service, verbs[i].verb, path);
        }
    }
}

int files_tell_take(files *files, const char *operation, const char *path, cubby_value *request,
                    cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *message = request ? request : cubby_object();
    if (files->fd < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, FILE_WIRE_PEER " has ended");
    }
    if (path && (*path == '\0' || strlen(path) >= PATH_MAX)) {
        return cubby_fail(error, CUBBY_INVALID, "a path must have 1 to %d bytes", PATH_MAX - 1);
    }
    audit_use(files, operation, path);
    cubby_object_set_take(message, "operation", cubby_string(operation));
    cubby_object_set_take(message, "path", path ? cubby_bytes(path, strlen(path)) : NULL);
    int result = file_wire_send(files->fd, message, wait, error);
    if (result < 0) {
        return result == CUBBY_TOO_LARGE ? result : files_fail_broken(files, result, wait, error);
    }
    return 0;
}

/* The disk limits reach the file service as EFBIG or EDQUOT, so it cannot name them. */
static int fail_refused(files *files, int code, const char *message, cubby_error *error) {
    static const char *const causes[] = {"File too large", "Disk quota exceeded"};
    for (size_t i = 0; code == CUBBY_LIMIT && i < CUBBY_COUNT(causes); i++) {
        if (cubby_text_ends_with(cubby_text_of(message), causes[i])) {
            process_note_refused_write(files->service);
            process_status status = process_inspect(files->service);
            return cubby_fail(error, code, "%.*s%s", (int)(strlen(message) - strlen(causes[i])),
                              message, status.limit ? status.notice : causes[i]);
        }
    }
    return cubby_fail(error, code, "%s", message);
}

int files_hear(files *files, cubby_wait wait, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    int result = file_wire_receive(files->fd, wait, &answer, error);
    if (result < 0) {
        return files_refused(result) ? files_distrust(files, error)
                                     : files_fail_broken(files, result, wait, error);
    }
    if (cubby_get(answer, "failure")) {
        /* A box must not pass for a timeout, a cancel or a lost connection of the caller's. */
        int code = cubby_code_from_name(cubby_get_string(answer, "failure", ""));
        return fail_refused(files, files_refused(code) ? code : CUBBY_SYSTEM,
                            cubby_get_string(answer, "message", "the file operation failed"),
                            error);
    }
    if (reply) {
        *reply = CUBBY_MOVE(answer);
    }
    return 0;
}

int files_ask_take(files *files, const char *operation, const char *path, cubby_value *request,
                   cubby_wait wait, cubby_value **reply, cubby_error *error) {
    CUBBY_TRY(files_tell_take(files, operation, path, request, wait, error));
    return files_hear(files, wait, reply, error);
}
