/* `export_box_files`, all or nothing. */
#include "tools/host/attachment.h"
#include "tools/host/internal.h"

#include <cubby/host.h>
#include <limits.h>
#include <string.h>

#define REMOVE_TIMEOUT_MS 30000
#define SLOWEST_BYTES_PER_MS 1024 /* At which a box reads its own files. */
#define RUN_LIMIT_ADVICE                                                                           \
    "This limit is for the whole turn. Export no more than remains, and tell the user to ask for " \
    "the rest in another message."

/* The model may not pass it on, and may try the same file again. */
static void tell_too_large(host_turn *turn, const cubby_value *limit) {
    int64_t size = cubby_get_int(limit, "actual", 0), max = cubby_get_int(limit, "limit", 0);
    if (chat_is_local(turn->chat) || size == turn->refused_bytes ||
        !cubby_text_equals(cubby_get_text(limit, "limit_type"), "file_bytes")) {
        return;
    }
    turn->refused_bytes = size;
    const char *path = cubby_as_string(cubby_at(cubby_get(limit, "sandbox_paths"), 0), "");
    CUBBY_AUTO_VALUE cubby_value *words = cubby_string_printf(
        "\"%s\" was not sent: it has %s, and the limit here is %s.", basename(path),
        size_words_of(size, true).text, size_words_of(max, false).text);
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(turn->chat, REPLY_NOTICE, turn->id, turn->message, cubby_as_text(words));
    chat_finish(turn->chat, NULL, notice);
}

/* Refuses with a frame, given {limit_type, limit, actual, remaining, sandbox_paths}. Its
 * message goes on with that of `error`. */
static int refuse_limit(host_call *call, const cubby_value *limit, cubby_error *error) {
    tell_too_large(call->turn, limit);
    CUBBY_AUTO_VALUE cubby_value *details =
        CUBBY_OBJECT_OF({"version", cubby_int(1)}, {"phase", cubby_string("export")},
                        {"actual_is_lower_bound", cubby_bool(false)}, {"remaining", cubby_null()},
                        {"relative_paths", cubby_array()}, {"files_retained", cubby_bool(true)},
                        {"suggested_action",
                         cubby_string("Make the output smaller or split it, and export again.")});
    cubby_object_merge(details, limit);
    cubby_value *message = cubby_string_printf("Nothing was exported: %s", error->message);
    CUBBY_AUTO_VALUE cubby_value *frame =
        CUBBY_OBJECT_OF({"code", cubby_string("box.export.limit_exceeded")}, {"message", message},
                        {"retryable", cubby_bool(true)}, {"details", CUBBY_MOVE(details)});
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&text, RELAY_ERROR_NAME ": ");
    CUBBY_TRY(cubby_frame_write(&text, frame, error));
    return host_call_refuse(call, cubby_buffer_text(&text), NULL, error);
}

static int64_t total_bytes(const cubby_value *files) {
    int64_t total = 0;
    for (size_t i = 0; i < cubby_count(files); i++) {
        total += cubby_get_int(cubby_at(files, i), "size", 0);
    }
    return total;
}

static int check_run_limits(host_call *call, const cubby_value *fresh, cubby_error *error) {
    const cubby_value *held = call->turn->exported;
    const struct {
        const char *type, *unit, *origin;
        int64_t limit, used, more;
    } limits[] = {
        {"run_files", "files", "", TURN_MAX_FILES, (int64_t)cubby_count(held),
         (int64_t)cubby_count(fresh)},
        {"run_bytes", "bytes", ", which follows --max-file-size",
         TRANSFER_FULL_FILES * call->host->engine.max_file_bytes, total_bytes(held),
         total_bytes(fresh)},
    };
    for (size_t i = 0; i < CUBBY_COUNT(limits); i++) {
        int64_t actual = limits[i].used + limits[i].more;
        if (actual > limits[i].limit) {
            const cubby_value *first = cubby_get(cubby_at(fresh, 0), "path");
            CUBBY_AUTO_VALUE cubby_value *limit = CUBBY_OBJECT_OF(
                {"limit_type", cubby_string(limits[i].type)}, {"limit", cubby_int(limits[i].limit)},
                {"actual", cubby_int(actual)},
                {"remaining", cubby_int(limits[i].limit - limits[i].used)},
                {"sandbox_paths", CUBBY_ARRAY_OF(cubby_value_ref(first))},
                {"suggested_action", cubby_string(RUN_LIMIT_ADVICE)});
            cubby_fail(error, CUBBY_LIMIT, "the turn would send %lld %s, and the limit is %lld%s",
                       (long long)actual, limits[i].unit, (long long)limits[i].limit,
                       limits[i].origin);
            return refuse_limit(call, limit, error);
        }
    }
    return 0;
}

static int check_platform_limit(host_call *call, const cubby_value *fresh, cubby_error *error) {
    int64_t max = chat_max_file_bytes(call->turn->chat);
    for (size_t i = 0; max && i < cubby_count(fresh); i++) {
        const cubby_value *file = cubby_at(fresh, i);
        int64_t size = cubby_get_int(file, "size", 0);
        if (size > max) {
            CUBBY_AUTO_VALUE cubby_value *limit = CUBBY_OBJECT_OF(
                {"limit_type", cubby_string("file_bytes")}, {"limit", cubby_int(max)},
                {"actual", cubby_int(size)},
                {"sandbox_paths", CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(file, "path")))});
            cubby_fail(error, CUBBY_TOO_LARGE,
                       "%s has %lld bytes, and this chat's platform takes %lld",
                       cubby_get_string(file, "name", ""), (long long)size, (long long)max);
            return refuse_limit(call, limit, error);
        }
    }
    return 0;
}

static bool was_accepted(const host_turn *turn, const cubby_value *file) {
    for (size_t i = 0; i < cubby_count(turn->exported); i++) {
        const cubby_value *held = cubby_at(turn->exported, i);
        if (cubby_value_equals(cubby_get(held, "path"), cubby_get(file, "path")) &&
            cubby_value_equals(cubby_get(held, "sha256"), cubby_get(file, "sha256"))) {
            return true;
        }
    }
    return false;
}

/* The name becomes a file's on the host, so it is checked here whatever the box service said. */
static int describe_file(const host_turn *turn, const cubby_value *read, cubby_value *fresh,
                         cubby_error *error) {
    const char *name = cubby_get_string(read, "name", "");
    if (!name[0] || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        strlen(name) > NAME_MAX) {
        return cubby_fail(error, CUBBY_INVALID, "%s has no name that a file can have",
                          cubby_get_string(read, "path", "a path"));
    }
    char id[CUBBY_UUID_SIZE];
    cubby_random_uuid(id);
    cubby_value *file = cubby_value_copy(read);
    cubby_object_set_take(file, "id", cubby_string(id));
    cubby_object_set_take(file, "run_id", cubby_string(turn->id));
    cubby_object_set_take(file, "type", cubby_string(file_type_of(name)));
    cubby_array_push_take(fresh, file);
    return 0;
}

/* Copies the files to the spool and records the new ones. `read` gets what the box should drop. */
static int accept_files(host_call *call, client *boxes, const char *box_id, cubby_value **read,
                        cubby_error *error) {
    host_turn *turn = call->turn;
    CUBBY_AUTO_CLOSE int spool_fd = -1;
    CUBBY_TRY(spool_run_open(&call->host->spool, turn->id, &spool_fd, error));
    client_spool spool = {spool_fd, call->host->spool.files_fd, call->host->engine.max_file_bytes,
                          call->host->spool.max_bytes};
    int code = client_export(boxes, box_id, cubby_get(call->data, "paths"), spool, call->wait, read,
                             error);
    if (code < 0) {
        return cubby_get(*read, "limit_type") ? refuse_limit(call, *read, error) : code;
    }
    const cubby_value *files = cubby_get(*read, "files");
    CUBBY_AUTO_VALUE cubby_value *fresh = cubby_array();
    for (size_t i = 0; i < cubby_count(files); i++) {
        if (!was_accepted(turn, cubby_at(files, i))) {
            CUBBY_TRY(describe_file(turn, cubby_at(files, i), fresh, error));
        }
    }
    CUBBY_TRY(check_run_limits(call, fresh, error));
    CUBBY_TRY(check_platform_limit(call, fresh, error));
    CUBBY_TRY(turn_accept_files(turn, fresh, error));
    for (size_t i = 0; i < cubby_count(fresh); i++) {
        const cubby_value *file = cubby_at(fresh, i);
        cubby_object_set_text_take(turn->exported, cubby_get_text(file, "id"),
                                   cubby_value_ref(file));
    }
    return 0;
}

/* Gives the warning, or null. The files are accepted by now, so a cancel does not stop this.
 * The service says nothing while it reads them again, to see that they have not changed. */
static cubby_value *remove_originals(client *boxes, const char *box_id, const cubby_value *read) {
    CUBBY_AUTO_VALUE cubby_value *request = CUBBY_OBJECT_OF(
        {"box", cubby_string(box_id)}, {"files", cubby_value_ref(cubby_get(read, "files"))});
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    int64_t reading_ms = total_bytes(cubby_get(read, "files")) / SLOWEST_BYTES_PER_MS;
    if (client_call(boxes, "remove_exported", request,
                    cubby_wait_for(REMOVE_TIMEOUT_MS + reading_ms), &reply, &error) < 0) {
        return cubby_string_printf("The files were accepted, so do not send them again, but their "
                                   "originals remain: %s",
                                   error.message);
    }
    return cubby_value_ref(cubby_get(reply, "warning"));
}

static cubby_value *unsent_items(const host_turn *turn) {
    cubby_value *items = cubby_array();
    for (size_t i = 0; i < cubby_count(turn->exported); i++) {
        const cubby_value *file = cubby_at(turn->exported, i);
        if (!cubby_get_text_key(turn->sent, cubby_get_text(file, "id"))) {
            cubby_array_push_take(
                items, CUBBY_OBJECT_OF({"type", cubby_value_ref(cubby_get(file, "type"))},
                                       {"name", cubby_value_ref(cubby_get(file, "name"))},
                                       {"id", cubby_value_ref(cubby_get(file, "id"))},
                                       {"size", cubby_value_ref(cubby_get(file, "size"))}));
        }
    }
    return items;
}

/* An export takes its files out of the box, so it is a change too. */
static int confirm_export(const host_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *action = CUBBY_OBJECT_OF(
        {"tool", cubby_string("export_box_files")}, {"risk", cubby_int(TOOL_RISK_MEDIUM)},
        {"arguments", CUBBY_OBJECT_OF({"paths", cubby_value_ref(cubby_get(call->data, "paths"))})});
    if (call->host->options.confirm && !question_ask(call->turn, action, call->wait)) {
        return cubby_fail(error, CUBBY_DENIED, "The user refused this export, so nothing was sent");
    }
    return 0;
}

int serve_export(host_call *call, cubby_value **reply, cubby_error *error) {
    host_turn *turn = call->turn;
    client *boxes = NULL;
    const char *box_id = NULL;
    CUBBY_TRY(turn_bound_box(turn, &boxes, &box_id, error));
    CUBBY_TRY(confirm_export(call, error));
    CUBBY_LOCK(&turn->files_lock);
    CUBBY_AUTO_VALUE cubby_value *read = NULL;
    int code = accept_files(call, boxes, box_id, &read, error);
    spool_run_tidy(&call->host->spool, turn->id);
    CUBBY_TRY(code);
    bool keep = cubby_get_bool(call->data, "keep", false);
    *reply =
        CUBBY_OBJECT_OF({"warning", keep ? cubby_null() : remove_originals(boxes, box_id, read)},
                        {"items", unsent_items(turn)});
    return 0;
}
