/* Checks an export, has the host accept it, and delivers it by the route of this kind of run. */
#include "plugin/box/export.h"

#include "plugin/box/stage.h"
#include "plugin/tools/catalog.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <string.h>

#define MAX_PATHS 20
#define MAX_WAITING_FILES 100

/* How long a stopped run waits. A send that it gives up goes on; an export's files stay unsent. */
#define EXPORT_PATIENCE_MS 30000
#define SEND_PATIENCE_MS 2000

/* Beside the base64 of its files, a host's transport carries their names and some JSON. */
#define TRANSPORT_OVERHEAD_BYTES 4096

static const char DESCRIPTION[] =
    "Send the user files that you have made. Nothing else sends a file. They stay in the box too.";

/* A later turn sees this just before a message such as "now in blue". */
static const char FOLLOW_UP[] = "The user gets it in the chat. If they next ask for a change, make "
                                "a new file of this kind and export it.";

void exports_init(struct exports *exports, struct box *box) {
    const cubby_value *automatic = cubby_get_path(box->link->context, "delivery.automatic_reply");
    *exports =
        (struct exports){box, cubby_as_bool(automatic, false), cubby_object(), cubby_object()};
}

void exports_clear(struct exports *exports) {
    cubby_value_clear(&exports->ids);
    cubby_value_clear(&exports->accepted);
}

cubby_value *exports_tool(void) {
    cubby_value *paths =
        CUBBY_OBJECT_OF({"type", cubby_string("array")},
                        {"items", CUBBY_OBJECT_OF({"type", cubby_string("string")})});
    CUBBY_AUTO_VALUE cubby_value *schema = CUBBY_OBJECT_OF(
        {"type", cubby_string("object")}, {"properties", CUBBY_OBJECT_OF({"paths", paths})},
        {"required", CUBBY_ARRAY_OF(cubby_string("paths"))});
    return catalog_describe(EXPORT_TOOL, DESCRIPTION, schema);
}

cubby_value *exports_waiting(const struct exports *exports) {
    cubby_value *ids = cubby_array();
    size_t count = exports->automatic_reply ? cubby_count(exports->ids) : 0;
    for (size_t i = 0; i < count && i < MAX_WAITING_FILES; i++) {
        cubby_array_push_take(ids, cubby_string_text(cubby_key_at(exports->ids, i)));
    }
    return ids;
}

static int check_path(const cubby_value *paths, size_t index, cubby_error *error) {
    const char *path = cubby_as_string(cubby_at(paths, index), NULL);
    if (!path) {
        return cubby_fail(error, CUBBY_INVALID, "each of paths must be a string with no NUL");
    }
    const char *fault = cubby_export_path_fault(path);
    for (size_t i = 0; i < index; i++) {
        if (cubby_value_equals(cubby_at(paths, i), cubby_at(paths, index))) {
            fault = "is listed twice";
        }
    }
    return fault ? cubby_fail(error, CUBBY_INVALID, "nothing was exported: the path %.700s %s",
                              path, fault)
                 : 0;
}

/* A relative path has one meaning only while all the work is in /workspace. */
static cubby_value *with_absolute_paths(const cubby_value *parameters) {
    const cubby_value *given = cubby_get(parameters, "paths");
    cubby_value *all = cubby_value_copy(parameters), *paths = cubby_value_copy(given);
    for (size_t i = 0; cubby_value_is(given, CUBBY_ARRAY) && i < cubby_count(given); i++) {
        const char *path = cubby_as_string(cubby_at(given, i), "/");
        if (*path != '/') {
            cubby_array_set_take(
                paths, i,
                cubby_string_printf("/workspace/%s", path + (strncmp(path, "./", 2) == 0 ? 2 : 0)));
        }
    }
    cubby_object_set_take(all, "paths", paths);
    return all;
}

/* Refuses what could not work, with no need of a box. */
static int check(const struct exports *exports, const cubby_value *parameters, cubby_error *error) {
    const cubby_value *paths = cubby_get(parameters, "paths");
    size_t count = cubby_value_is(paths, CUBBY_ARRAY) ? cubby_count(paths) : 0;
    if (cubby_count(parameters) != 1 || count < 1 || count > MAX_PATHS) {
        return cubby_fail(error, CUBBY_INVALID,
                          EXPORT_TOOL " takes only paths, a list of 1 to %d files", MAX_PATHS);
    }
    for (size_t i = 0; i < count; i++) {
        CUBBY_TRY(check_path(paths, i, error));
    }
    if (!exports->automatic_reply && !catalog_grants(exports->box->link->context, "event_reply")) {
        return cubby_fail(error, CUBBY_DENIED,
                          "this run cannot send files, because it is not granted event_reply; they "
                          "are still in the box");
    }
    return 0;
}

/* Says `what` of each path that this run has exported before. */
static void append_repeats(const struct exports *exports, const cubby_value *paths,
                           const char *what, cubby_buffer *out) {
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        if (cubby_get(exports->accepted, path)) {
            cubby_buffer_printf(out, "%s%s was already accepted in this run. %s",
                                out->size > 0 ? "\n" : "", path, what);
        }
    }
}

static void explain_refusal(struct exports *exports, const cubby_request *request,
                            const cubby_error *error, cubby_buffer *out) {
    CUBBY_AUTO_VALUE cubby_value *frame =
        request->call ? cubby_frame_read(cubby_call_failure(request->call)) : NULL;
    cubby_text code = cubby_get_text(frame, "code");
    box_note_refusal(exports->box, error);
    if (frame) {
        cubby_json_write(out, frame, NULL);
    } else {
        cubby_buffer_append_text(out, link_refusal(request, error));
    }
    int64_t limit = cubby_as_int(cubby_get_path(frame, "details.limit"), 0);
    if (cubby_text_equals(code, "box.export.transport_truncated") && limit > 0) {
        int64_t overhead =
            limit / 4 < TRANSPORT_OVERHEAD_BYTES ? limit / 4 : TRANSPORT_OVERHEAD_BYTES;
        cubby_buffer_printf(out,
                            "\nThis host carries at most %" PRId64 " bytes of files in one call. "
                            "Export them one at a time, or compress or split them to that size.",
                            (limit - overhead) / 4 * 3);
    }
    if (cubby_text_equals(code, "box.export.invalid_response")) {
        cubby_fail(&exports->fatal, CUBBY_REMOTE, "%s", cubby_buffer_text(out).data);
    }
}

/* Records the reply's ids, and gives those that are new. */
static cubby_value *record(struct exports *exports, const cubby_value *items) {
    cubby_value *fresh = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        const char *id = cubby_get_string(cubby_at(items, i), "id", NULL);
        if (id && !cubby_get(exports->ids, id)) {
            cubby_object_set_take(exports->ids, id, cubby_bool(true));
            cubby_array_push_take(fresh, cubby_string(id));
            exports->box->link->files_wait = exports->automatic_reply;
        }
    }
    return fresh;
}

/* A send that failed may still have reached the chat, so it is never tried again. */
static int deliver(struct exports *exports, const cubby_value *ids) {
    if (exports->automatic_reply || cubby_count(ids) == 0) {
        return 0;
    }
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_send_files(ids);
    cubby_error error = {0};
    if (link_call_patiently(exports->box->link, &request, SEND_PATIENCE_MS, NULL, &error) < 0) {
        return cubby_fail(&exports->fatal, error.code,
                          "the files were accepted but not delivered, as far as is known, and must "
                          "not be remade or resent: %s",
                          error.message);
    }
    return 0;
}

static cubby_value *take_accepted(struct exports *exports, const cubby_value *paths,
                                  const cubby_value *reply) {
    const cubby_value *listed = cubby_get(reply, "items");
    CUBBY_AUTO_VALUE cubby_value *fresh = record(exports, listed);
    CUBBY_AUTO_BUFFER cubby_buffer note = cubby_buffer_init(CUBBY_MAX_EVENT_BYTES);
    append_repeats(
        exports, paths,
        cubby_count(fresh) == 0
            ? "It reaches the user once. Do not export it again."
            : "If it has changed since, the user gets both versions: say which is which.",
        &note);
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        cubby_object_set_take(exports->accepted, path, cubby_bool(true));
        box_log(exports->box, "exported", path);
    }
    if (deliver(exports, fresh) < 0) {
        return NULL;
    }
    /* The host's ids, and its `warning` of what it could not delete, are no concern of the model's.
     */
    cubby_value *items = cubby_array();
    for (size_t i = 0; i < cubby_count(listed); i++) {
        const cubby_value *item = cubby_at(listed, i);
        cubby_array_push_take(items,
                              CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(item, "name"))},
                                              {"size", cubby_value_ref(cubby_get(item, "size"))}));
    }
    return CUBBY_OBJECT_OF(
        {"status", cubby_string("accepted")}, {"items", items},
        {"note", note.size > 0 ? cubby_string_take(&note) : cubby_string(FOLLOW_UP)});
}

static cubby_value *stage_and_export(struct exports *exports, struct sandbox *sandbox,
                                     const cubby_value *paths, cubby_buffer *refusal) {
    cubby_error error = {0};
    struct link *link = exports->box->link;
    CUBBY_AUTO_VALUE cubby_value *staged = NULL, *reply = NULL;
    /* A host with a cancel request may have stopped reading, and would never send the files. */
    if (stage_files(sandbox, paths, &staged, &error) < 0 ||
        link_check_for_files(link, &error) < 0) {
        if (error.code == CUBBY_REMOTE) {
            box_note_refusal(exports->box, &error);
        }
        cubby_buffer_printf(refusal, "nothing was exported: %s", error.message);
        return NULL;
    }
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_box_export(staged);
    cubby_object_set_take(request.data, "keep",
                          stage_host_keeps(sandbox) ? cubby_bool(true) : NULL);
    /* By now the host may have accepted the files, and only its reply has their ids. */
    if (link_call_patiently(link, &request, EXPORT_PATIENCE_MS, &reply, &error) < 0) {
        CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        explain_refusal(exports, &request, &error, &words);
        stage_append_unstaged(refusal, cubby_buffer_text(&words), staged, paths);
        return NULL;
    }
    if (!cubby_value_is(cubby_get(reply, "items"), CUBBY_ARRAY)) {
        cubby_fail(&exports->fatal, CUBBY_INVALID,
                   "box.export.invalid_response: the host's reply lists no items");
        return NULL;
    }
    return take_accepted(exports, paths, reply);
}

static cubby_value *attempt(struct exports *exports, struct sandbox *sandbox,
                            const cubby_value *parameters, cubby_buffer *refusal) {
    cubby_error error = {0};
    if (check(exports, parameters, &error) < 0 || box_prepare(exports->box, &error) < 0) {
        cubby_buffer_append_string(refusal, error.message);
        return NULL;
    }
    const cubby_value *paths = cubby_get(parameters, "paths");
    cubby_value *receipt = stage_and_export(exports, sandbox, paths, refusal);
    stage_tidy(sandbox, paths);
    if (!receipt && !exports->fatal.code) {
        append_repeats(exports, paths, "That version still reaches the user.", refusal);
    }
    return receipt;
}

cubby_value *exports_call(struct exports *exports, struct sandbox *sandbox,
                          const cubby_value *parameters, cubby_buffer *refusal) {
    CUBBY_AUTO_VALUE cubby_value *absolute =
        exports->elsewhere ? cubby_value_ref(parameters) : with_absolute_paths(parameters);
    cubby_value *result = exports->fatal.code ? NULL : attempt(exports, sandbox, absolute, refusal);
    if (!result && exports->box->disowned && !exports->fatal.code) {
        cubby_fail(&exports->fatal, CUBBY_DENIED, "%s", cubby_buffer_text(refusal).data);
    }
    if (!result && refusal->size == 0) {
        cubby_buffer_append_string(refusal, exports->fatal.message);
    }
    return result;
}

void exports_text(struct exports *exports, struct sandbox *sandbox, const char *name,
                  cubby_text text) {
    struct box *box = exports->box;
    if (!exports->automatic_reply || !box->needed || box_prepare(box, NULL) < 0) {
        return;
    }
    const char *outbox = cubby_as_string(box->outbox, "");
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/%s", outbox, name);
    CUBBY_AUTO_VALUE cubby_value *file =
        CUBBY_OBJECT_OF({"path", cubby_value_ref(path)}, {"content", cubby_string_text(text)});
    CUBBY_AUTO_VALUE cubby_value *parameters =
        CUBBY_OBJECT_OF({"paths", CUBBY_ARRAY_OF(cubby_value_ref(path))});
    CUBBY_AUTO_VALUE cubby_value *written = NULL, *receipt = NULL;
    CUBBY_AUTO_BUFFER cubby_buffer refusal = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_error error = {0};
    if (sandbox_call(sandbox, "write", file, &written, &error) == 0 &&
        cubby_get_bool(written, "ok", false)) {
        receipt = exports_call(exports, sandbox, parameters, &refusal);
    }
    if (!receipt) {
        box_log(box, "could not export", name);
    }
}
