/* Bringing a chat's files into the run's box: the message's attachments, and by a tool any other
 * that its group has lately posted. */
#include "tools/host/internal.h"
#include "tools/host/store/talk.h"

#include <string.h>

/* A hundred downloads may each hold one. */
#define FETCH_CHUNK_BYTES (32 << 10)

#define MAX_NOTICES 3 /* In a turn. */
#define MAX_LISTED_FILES 30
#define MAX_SEARCHED_FILES 1000

/* A model may pass over what it is told of a file, so the user is told too. */
static void tell_of_failure(host_turn *turn, const cubby_error *error) {
    if (++turn->files_lost > MAX_NOTICES + 1) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *words = turn->files_lost > MAX_NOTICES
                                              ? cubby_string("More files could not be fetched.")
                                              : cubby_string_printf("%s.", error->message);
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(turn->chat, REPLY_NOTICE, NULL, turn->message, cubby_as_text(words));
    chat_finish(turn->chat, NULL, notice);
}

/* A draft becomes a file only when it is whole, so each try begins anew. */
static int upload(host_call *call, attachment_reader *reader, cubby_value **stored,
                  cubby_error *error) {
    client *boxes = NULL;
    const char *box_id = NULL, *name = attachment_name(reader->attachment);
    transfer_cap cap = {call->host->engine.max_file_bytes};
    int64_t size = attachment_size(reader->attachment);
    CUBBY_TRY(turn_bound_box(call->turn, &boxes, &box_id, error));
    CUBBY_TRY(attachment_check_claim(reader, error));
    CUBBY_TRY(transfer_check_size(cap, name, size, true, error));
    CUBBY_AUTO_VALUE cubby_value *target = CUBBY_OBJECT_OF(
        {"box", cubby_string(box_id)}, {"name", cubby_string(name)},
        {"size", size < 0 ? NULL : cubby_int(size)}, {"max_file_bytes", cubby_int(cap.bytes)},
        {"chunk_bytes", reader->source.fetch ? cubby_int(FETCH_CHUNK_BYTES) : NULL});
    int code = 0;
    do {
        code = client_upload(boxes, target, attachment_read, reader, call->wait, stored, error);
    } while (code < 0 && attachment_try_again(reader));
    return code;
}

/* With `files_lock` held. Gives {name, path, size}. */
static int bring(host_call *call, const cubby_value *attachment, cubby_value **stored,
                 cubby_error *error) {
    attachment_reader reader = {attachment, call->turn->source, call->wait};
    int code = upload(call, &reader, stored, error);
    if (code < 0 && !chat_is_local(call->turn->chat) &&
        cubby_wait_check(call->wait, "a file", NULL) == 0) {
        if (!reader.failure) {
            cubby_error_prefix(error, "\"%s\" could not be saved", attachment_name(attachment));
        }
        tell_of_failure(call->turn, error);
    }
    return code;
}

/* Gives {ref: attachment} for the refs that a request names, or for all. */
static int select_attachments(host_turn *turn, const cubby_value *refs, cubby_value **chosen,
                              cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = cubby_object();
    CUBBY_LOCK(&turn->host->lock);
    for (size_t i = 0; i < cubby_count(turn->attachments); i++) {
        attachment_ref ref = attachment_ref_at(i);
        cubby_object_set_take(all, ref.text, cubby_value_ref(cubby_at(turn->attachments, i)));
    }
    if (cubby_value_is(refs, CUBBY_NULL)) {
        *chosen = CUBBY_MOVE(all);
        return 0;
    }
    *chosen = cubby_object();
    bool known = cubby_value_is(refs, CUBBY_ARRAY);
    for (size_t i = 0; known && i < cubby_count(refs); i++) {
        cubby_text ref = cubby_as_text(cubby_at(refs, i));
        if (cubby_get_text_key(*chosen, ref)) {
            return cubby_fail(error, CUBBY_INVALID, "Duplicate input attachment reference");
        }
        const cubby_value *attachment = cubby_get_text_key(all, ref);
        known = attachment != NULL;
        cubby_object_set_text_take(*chosen, ref, cubby_value_ref(attachment));
    }
    return known ? 0 : cubby_fail(error, CUBBY_INVALID, "Unknown input attachment reference");
}

static int import_one(host_call *call, const char *ref, const cubby_value *attachment,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    CUBBY_TRY(bring(call, attachment, &stored, error));
    const char *name = cubby_get_string(stored, "name", "");
    cubby_value *item = CUBBY_OBJECT_OF({"id", cubby_string(ref)}, {"name", cubby_string(name)},
                                        {"type", cubby_string(file_type_of(name))},
                                        {"size", cubby_value_ref(cubby_get(stored, "size"))},
                                        {"path", cubby_value_ref(cubby_get(stored, "path"))});
    CUBBY_LOCK(&call->host->lock);
    cubby_object_set_take(call->turn->imported, ref, item);
    return 0;
}

/* `imported` changes under both locks, so either is enough to read it. */
int serve_import(host_call *call, cubby_value **reply, cubby_error *error) {
    host_turn *turn = call->turn;
    client *boxes = NULL;
    const char *box_id = NULL;
    CUBBY_AUTO_VALUE cubby_value *chosen = NULL;
    CUBBY_TRY(turn_bound_box(turn, &boxes, &box_id, error));
    CUBBY_TRY(select_attachments(turn, cubby_get(call->data, "attachment_ids"), &chosen, error));
    CUBBY_AUTO_VALUE cubby_value *items = cubby_array();
    CUBBY_LOCK(&turn->files_lock);
    for (size_t i = 0; i < cubby_count(chosen); i++) {
        const char *ref = cubby_key_at(chosen, i).data;
        if (!cubby_get(turn->imported, ref) &&
            import_one(call, ref, cubby_at(chosen, i), error) < 0) {
            return cubby_error_prefix(error, "Failed to import input attachment %s", ref);
        }
        cubby_array_push_take(items, cubby_value_ref(cubby_get(turn->imported, ref)));
    }
    *reply = CUBBY_OBJECT_OF({"items", CUBBY_MOVE(items)});
    return 0;
}

/* It stays on offer after it has been used, so that a provider's cache of the request holds. */
cubby_value *chat_file_tool(host_turn *turn, const cubby_value *operations) {
    chat *self = turn->chat;
    CUBBY_AUTO_VALUE cubby_value *files =
        self->name.group && !chat_is_local(self)
            ? talk_files(turn->host->database, self->address, false, 1)
            : NULL;
    if (cubby_count(files) == 0) {
        return NULL;
    }
    cubby_value *file = CUBBY_OBJECT_OF({"type", cubby_string("string")},
                                        {"description", cubby_string("Its number or its name")});
    return CUBBY_OBJECT_OF(
        {"tool_name", cubby_string(CHAT_FILE_TOOL)}, {"tool_type", cubby_string("builtin")},
        {"description", cubby_string("Copy a file that was posted in this group into the box, and "
                                     "get its path. With no file, list the recent ones.")},
        {"operations", cubby_value_ref(operations)},
        {"parameters", CUBBY_OBJECT_OF({"type", cubby_string("object")},
                                       {"properties", CUBBY_OBJECT_OF({"file", file})})});
}

/* By its number, or else the newest of that name. */
static const cubby_value *find_file(const cubby_value *rows, const cubby_value *wanted) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(wanted);
    cubby_text key =
        cubby_text_trim(cubby_as_text(cubby_value_is(wanted, CUBBY_INT) ? json : wanted));
    const cubby_value *named = NULL;
    for (size_t i = 0; i < cubby_count(rows); i++) {
        const cubby_value *row = cubby_at(rows, i);
        CUBBY_AUTO_VALUE cubby_value *number = cubby_json_string(cubby_get(row, "seq"));
        if (cubby_text_equals(key, cubby_as_string(number, ""))) {
            return row;
        }
        named =
            !named && cubby_text_equals(key, attachment_name(cubby_get(row, "file"))) ? row : named;
    }
    return named;
}

static cubby_value *list_files(const cubby_value *rows, bool missed) {
    cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(rows) && i < MAX_LISTED_FILES; i++) {
        cubby_array_push_take(files, background_line(cubby_at(rows, i), 0));
    }
    return CUBBY_OBJECT_OF(
        {"ok", cubby_bool(!missed)},
        {"error", missed ? cubby_string("This chat has no such file among its recent ones. For an "
                                        "older one, ask the user to reply to it or post it again.")
                         : NULL},
        {"newest_first", files});
}

int chat_file_call(host_call *call, const cubby_value *parameters, cubby_value **reply,
                   cubby_error *error) {
    host_turn *turn = call->turn;
    const cubby_value *wanted = cubby_get(parameters, "file");
    CUBBY_AUTO_VALUE cubby_value *rows =
        group_admitted_take(turn->chat, talk_files(call->host->database, turn->chat->address, true,
                                                   MAX_SEARCHED_FILES));
    const cubby_value *row = find_file(rows, wanted);
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    if (row) {
        call->wait = host_call_wait(call); /* The fetch has its own bounds. */
        CUBBY_LOCK(&turn->files_lock);
        CUBBY_TRY(bring(call, cubby_get(row, "file"), &result, error));
    } else {
        result = list_files(rows, cubby_value_is(wanted, CUBBY_INT) || cubby_as_text(wanted).size);
    }
    *reply = CUBBY_OBJECT_OF({"result", CUBBY_MOVE(result)});
    return 0;
}
