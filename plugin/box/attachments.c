/* One call for each attachment, so that a bad one does not take the others with it. */
#include "plugin/box/attachments.h"

#include "plugin/box/runtime.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_NAME_BYTES 240
#define MAX_EXTENSION_BYTES 16

/* A path that came with the message is not one in our box. */
static cubby_value *unplaced(const cubby_value *attachments, const char *reason) {
    cubby_value *list = cubby_array();
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        cubby_value *attachment = cubby_object();
        cubby_object_merge(attachment, cubby_at(attachments, i));
        cubby_object_remove(attachment, "path");
        cubby_object_set_take(attachment, "not_in_box", cubby_string(reason));
        cubby_array_push_take(list, attachment);
    }
    return list;
}

/* `item` has the path, and may have the size. Without one, `reason` says why. */
static void place(cubby_value *list, size_t index, const cubby_value *item, const char *reason) {
    cubby_value *attachment = cubby_value_copy(cubby_at(list, index));
    if (cubby_get_string(item, "path", NULL)) {
        cubby_object_remove(attachment, "not_in_box");
        cubby_object_set_take(attachment, "path", cubby_value_ref(cubby_get(item, "path")));
        cubby_object_set_take(attachment, "size", cubby_value_ref(cubby_get(item, "size")));
    } else {
        cubby_object_set_take(attachment, "not_in_box", cubby_string(reason));
    }
    cubby_array_set_take(list, index, attachment);
}

static cubby_request import_request(const cubby_value *ref, const void *state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *refs = CUBBY_ARRAY_OF(cubby_value_ref(ref));
    return cubby_request_box_import(refs);
}

static const cubby_value *item_with_id(const cubby_value *items, const cubby_value *id) {
    for (size_t i = 0; i < cubby_count(items); i++) {
        if (cubby_value_equals(cubby_get(cubby_at(items, i), "id"), id)) {
            return cubby_at(items, i);
        }
    }
    return NULL;
}

int attachments_import(struct box *box, const cubby_value *input, cubby_value **placed,
                       cubby_error *error) {
    *placed = unplaced(cubby_get(input, "attachments"),
                       box->needed ? "the host gave no reference to it" : "this run has no box");
    if (!box->needed || cubby_count(*placed) == 0) {
        return 0;
    }
    CUBBY_TRY(box_prepare(box, error));
    CUBBY_AUTO_VALUE cubby_value *refs = cubby_array(), *outcomes = NULL;
    for (size_t i = 0; i < cubby_count(*placed); i++) {
        const char *ref = cubby_get_string(cubby_at(*placed, i), "ref", NULL);
        if (ref) {
            cubby_array_push_take(refs, cubby_string(ref));
        }
    }
    CUBBY_TRY(link_call_each(box->link, refs, import_request, NULL, &outcomes, error));

    bool any = false;
    for (size_t i = 0, next = 0; i < cubby_count(*placed); i++) {
        if (cubby_get_string(cubby_at(*placed, i), "ref", NULL)) {
            const cubby_value *outcome = cubby_at(outcomes, next);
            const cubby_value *item =
                item_with_id(cubby_get(outcome, "result"), cubby_at(refs, next++));
            CUBBY_AUTO_VALUE cubby_value *reason = cubby_string_printf(
                "import failed: %s", cubby_get_string(outcome, "error", "the host gave no path"));
            place(*placed, i, item, cubby_as_string(reason, ""));
            any |= item != NULL;
        }
    }
    if (any) {
        runtime_claim_imports(box);
    }
    return 0;
}

/* A name as one part of a path that can be exported again, with its extension kept. */
static void append_name(cubby_buffer *path, const char *name) {
    const char *dot = strrchr(name, '.');
    const char *extension = dot && strlen(dot) <= MAX_EXTENSION_BYTES ? dot : "";
    size_t start = path->size;
    if (name[strspn(name, ".")] == '\0') {
        cubby_buffer_append_string(path, "attachment");
        return;
    }
    cubby_text stem = {name, strlen(name) - strlen(extension)};
    cubby_buffer_append_text(path, cubby_text_head_bytes(stem, MAX_NAME_BYTES - strlen(extension)));
    cubby_buffer_append_string(path, extension);
    for (size_t i = start; i < path->size; i++) {
        if (path->data[i] == '/' || path->data[i] == '\\' || (unsigned char)path->data[i] < ' ') {
            path->data[i] = '_';
        }
    }
}

/* Inline content is bytes, base64, or a data URL. */
static int inline_bytes(const cubby_value *content, cubby_value **bytes, cubby_error *error) {
    const char *text = cubby_as_string(content, "");
    const char *comma =
        cubby_text_starts_with(cubby_text_of(text), "data:") ? strchr(text, ',') : NULL;
    if (!*text && !cubby_value_is(content, CUBBY_BYTES)) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "it came during the run, when the host does not fetch its content; the "
                          "user is being asked to send it again after your answer");
    }
    CUBBY_AUTO_VALUE cubby_value *bare = comma ? cubby_string(comma + 1) : cubby_value_ref(content);
    return cubby_value_to_bytes(bare, bytes, error);
}

static int store(struct box *box, const cubby_value *attachment, cubby_value **item,
                 cubby_error *error) {
    if (!box->needed || !catalog_grants(box->link->context, "write")) {
        return cubby_fail(error, CUBBY_DENIED, "this run cannot write to a box");
    }
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL, *result = NULL;
    CUBBY_TRY(inline_bytes(cubby_get(attachment, "content"), &bytes, error));
    CUBBY_TRY(box_prepare(box, error));

    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(4096);
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&path, "/workspace/inbox/%s-steering-%zu/", cubby_run_id(box->link->run),
                        box->stored++);
    append_name(&path, cubby_get_string(attachment, "name", ""));
    cubby_base64_encode(&content, cubby_as_text(bytes));
    CUBBY_AUTO_VALUE cubby_value *parameters = CUBBY_OBJECT_OF(
        {"path", cubby_string_take(&path)}, {"content", cubby_string_take(&content)},
        {"encoding", cubby_string("base64")});
    CUBBY_TRY(sandbox_call(&(struct sandbox){box}, "write", parameters, &result, error));
    if (!cubby_get_bool(result, "ok", true)) {
        return cubby_fail(error, CUBBY_REMOTE, "%s",
                          cubby_get_string(result, "error", "it could not be written"));
    }
    *item = CUBBY_OBJECT_OF({"path", cubby_value_ref(cubby_get(parameters, "path"))},
                            {"size", cubby_int((int64_t)cubby_as_text(bytes).size)});
    return 0;
}

cubby_value *attachments_store(struct box *box, const cubby_value *input) {
    cubby_value *placed = unplaced(cubby_get(input, "attachments"), "");
    for (size_t i = 0; i < cubby_count(placed); i++) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        cubby_error error = {0};
        store(box, cubby_at(placed, i), &item, &error);
        place(placed, i, item, error.message);
    }
    return placed;
}
