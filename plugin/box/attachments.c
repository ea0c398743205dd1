/* One call for each attachment, so that a bad one does not take the others with it. They go in
 * turn, so that files of one name are numbered in their order. */
#include "plugin/box/attachments.h"

#include "plugin/box/look.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>
#include <utf8proc.h>

#define MAX_NAME_BYTES 240
#define MAX_EXTENSION_BYTES 16

/* LangBot's refusal gives no cause, and size is the usual one. */
static const char IMPORT_LIMITS[] = " No file over 10 MiB gets in. Some hosts also refuse an empty "
                                    "one, or stop at 256 KiB.";

/* A path that came with the message is not one in our box. */
static cubby_value *unplaced(const cubby_value *attachments, const char *reason) {
    static const char *const ours[] = {"path", "short_name", "kind", "head"};
    cubby_value *list = cubby_array();
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        cubby_value *attachment = cubby_object();
        cubby_object_merge(attachment, cubby_at(attachments, i));
        for (size_t k = 0; k < CUBBY_COUNT(ours); k++) {
            cubby_object_remove(attachment, ours[k]);
        }
        cubby_object_set_take(attachment, "not_in_box", cubby_string(reason));
        cubby_array_push_take(list, attachment);
    }
    return list;
}

/* A name as one part of a path that can be typed and exported, with its extension kept. */
static void append_name(cubby_buffer *path, const char *given) {
    CUBBY_AUTO_FREE char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)given);
    const char *name = composed ? composed : "";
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
        if (path->data[i] == '/' || path->data[i] == '\\' ||
            iscntrl((unsigned char)path->data[i])) {
            path->data[i] = '_';
        }
    }
}

/* The name for a file that lies in a folder of this run's, where LangBot has stripped it; else
 * NULL. A picture or a recording may have come with none. */
static cubby_value *short_name(const struct box *box, const cubby_value *attachment,
                               const char *path) {
    CUBBY_AUTO_VALUE cubby_value *folder =
        cubby_string_printf(BOX_INBOX "/%s-", cubby_run_id(box->link->run));
    if (!cubby_text_starts_with(cubby_text_of(path), cubby_as_string(folder, ""))) {
        return NULL;
    }
    const char *given = cubby_get_string(attachment, "name", "");
    CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(MAX_NAME_BYTES);
    append_name(&name, basename(*given ? given : path));
    return cubby_string_take(&name);
}

/* `item` has the path, and may have the size. Without one, `reason` says why. */
static void place(const struct box *box, cubby_value *list, size_t index, const cubby_value *item,
                  const char *reason) {
    cubby_value *attachment = cubby_value_copy(cubby_at(list, index));
    const char *path = cubby_get_string(item, "path", NULL);
    if (path) {
        cubby_object_remove(attachment, "not_in_box");
        cubby_object_set_take(attachment, "path", cubby_string(path));
        cubby_object_set_take(attachment, "size", cubby_value_ref(cubby_get(item, "size")));
        cubby_object_set_take(attachment, "short_name", short_name(box, attachment, path));
    } else {
        cubby_object_set_take(attachment, "not_in_box", cubby_string(reason));
    }
    cubby_array_set_take(list, index, attachment);
}

static const cubby_value *item_with_id(const cubby_value *items, const cubby_value *id) {
    for (size_t i = 0; i < cubby_count(items); i++) {
        if (cubby_value_equals(cubby_get(cubby_at(items, i), "id"), id)) {
            return cubby_at(items, i);
        }
    }
    return NULL;
}

static void import(struct box *box, cubby_value *list, size_t index) {
    CUBBY_AUTO_VALUE cubby_value *items = NULL;
    CUBBY_AUTO_VALUE cubby_value *refs =
        CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(cubby_at(list, index), "ref")));
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_box_import(refs);
    cubby_error error = {0};
    bool failed = link_call(box->link, &request, &items, &error) < 0;
    CUBBY_AUTO_VALUE cubby_value *reason = cubby_string_printf(
        "import failed: %.600s.%s", failed ? error.message : "the host gave no path",
        box_is_in_langbot(box) ? IMPORT_LIMITS : "");
    place(box, list, index, item_with_id(items, cubby_at(refs, 0)), cubby_as_string(reason, ""));
}

int attachments_import(struct box *box, const cubby_value *input, cubby_value **placed,
                       cubby_error *error) {
    *placed = unplaced(cubby_get(input, "attachments"),
                       box->needed ? "the host gave no reference to it" : "this run has no box");
    if (!box->needed || cubby_count(*placed) == 0) {
        return 0;
    }
    CUBBY_TRY(box_prepare(box, error));
    for (size_t i = 0; i < cubby_count(*placed); i++) {
        if (cubby_get_string(cubby_at(*placed, i), "ref", NULL)) {
            import(box, *placed, i);
        }
    }
    look_at_attachments(box, *placed);
    return link_check_stop(box->link, error);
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
    cubby_buffer_printf(&path, BOX_INBOX "/%s-steering-%zu/", cubby_run_id(box->link->run),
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

bool attachment_is_imported_late(const struct box *box, const cubby_value *attachment) {
    return box->needed && !box_is_in_langbot(box) && cubby_get_string(attachment, "ref", NULL);
}

cubby_value *attachments_store(struct box *box, const cubby_value *input) {
    cubby_value *placed = unplaced(cubby_get(input, "attachments"), "");
    for (size_t i = 0; i < cubby_count(placed); i++) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        cubby_error error = {0};
        if (!attachment_is_imported_late(box, cubby_at(placed, i))) {
            store(box, cubby_at(placed, i), &item, &error);
        } else if (box_prepare(box, &error) == 0) {
            import(box, placed, i);
            continue;
        }
        place(box, placed, i, item, error.message);
    }
    look_at_attachments(box, placed);
    return placed;
}
