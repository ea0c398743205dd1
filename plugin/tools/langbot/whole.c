/* Each call brings one piece on stdout and the next on stderr. */
#include "plugin/tools/langbot/whole.h"

#include "plugin/tools/catalog.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define PIECE_BYTES (LANGBOT_WHOLE_CALL_BYTES / 2)
#define FIRST_BYTES "2700" /* Leaves room for the line before it. */
#define MAX_SCRIPT_BYTES 65536

static cubby_request pieces_request(const cubby_value *offset, const void *source) {
    size_t first = (size_t)cubby_as_int(offset, 0) + 1;
    CUBBY_AUTO_VALUE cubby_value *parameters = sandbox_script_take(cubby_string_printf(
        "piece() { { %s; } 2>/dev/null | tail -c +$1 2>/dev/null | head -c %zu | base64; }\n"
        "piece %zu; { echo :; piece %zu; echo :; } >&2",
        (const char *)source, PIECE_BYTES, first, first + PIECE_BYTES));
    return sandbox_own_request("exec", parameters);
}

/* A runtime may have put words of its own before or after the piece. */
static int pieces_append(const cubby_value *outcome, cubby_buffer *out, cubby_error *error) {
    const cubby_value *result = cubby_get(outcome, "result");
    cubby_text errors = cubby_get_text(result, "stderr");
    const char *end = memrchr(errors.data, ':', errors.size);
    const char *start = end ? memrchr(errors.data, ':', (size_t)(end - errors.data)) : NULL;
    if (!start || !cubby_get_bool(result, "ok", false)) {
        return cubby_fail(error, CUBBY_REMOTE, "a long answer could not be fetched: %s",
                          cubby_get_string(outcome, "error", "the box did not give it"));
    }
    CUBBY_TRY(cubby_base64_decode(out, cubby_get_text(result, "stdout"), error));
    return cubby_base64_decode(out, (cubby_text){start + 1, (size_t)(end - start - 1)}, error);
}

int langbot_whole_fetch(struct sandbox *sandbox, const char *source, size_t offset, size_t size,
                        cubby_buffer *out, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *offsets = cubby_array(), *outcomes = NULL;
    for (size_t at = 0; at < size; at += LANGBOT_WHOLE_CALL_BYTES) {
        cubby_array_push_take(offsets, cubby_int((int64_t)(offset + at)));
    }
    CUBBY_TRY(
        link_call_each(sandbox->box->link, offsets, pieces_request, source, &outcomes, error));
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(size + LANGBOT_WHOLE_CALL_BYTES);
    for (size_t i = 0; i < cubby_count(outcomes); i++) {
        CUBBY_TRY(pieces_append(cubby_at(outcomes, i), &bytes, error));
    }
    cubby_buffer_append(out, cubby_buffer_text(&bytes).data, MIN(bytes.size, size));
    return cubby_buffer_check(out, "the answer", error);
}

/* Our host's `read` reaches any file of the box, and brings nine times as much with no command. */
static int read_rest(struct sandbox *sandbox, cubby_text path, size_t offset, size_t size,
                     cubby_buffer *out, cubby_error *error) {
    for (size_t got = 1; got > 0 && offset < size; offset += got) {
        CUBBY_AUTO_VALUE cubby_value *result = NULL;
        CUBBY_AUTO_VALUE cubby_value *parameters =
            CUBBY_OBJECT_OF({"path", cubby_string_text(path)}, {"encoding", cubby_string("base64")},
                            {"byte_offset", cubby_int((int64_t)offset)});
        size_t before = out->size;
        CUBBY_TRY(sandbox_call(sandbox, "read", parameters, &result, error));
        CUBBY_TRY(cubby_base64_decode(out, cubby_get_text(result, "content"), error));
        got = out->size - before;
    }
    return 0;
}

static void remove_file(struct sandbox *sandbox, cubby_text path) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error ignored = {0};
    cubby_buffer_append_string(&script, "rm -f -- ");
    cubby_buffer_append_quoted(&script, path);
    (void)sandbox_run_take(sandbox, &script, &result, &ignored);
}

int langbot_whole_collect(struct sandbox *sandbox, cubby_text printed, size_t max_bytes,
                          cubby_buffer *out, cubby_error *error) {
    char *rest = NULL;
    size_t size = strtoull(printed.data, &rest, 10), before = out->size;
    if (rest == printed.data || *rest != ' ') {
        return cubby_fail(error, CUBBY_REMOTE, "the box gave no answer; its disk may be full");
    }
    cubby_text path = {rest + 1, strcspn(rest + 1, "\n")};
    CUBBY_TRY(cubby_base64_decode(out, cubby_text_of(path.data + path.size), error));
    size_t had = out->size - before;
    CUBBY_AUTO_BUFFER cubby_buffer source = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&source, "cat -- ");
    cubby_buffer_append_quoted(&source, path);
    int status = 0;
    if (size > max_bytes) {
        status = cubby_fail(error, CUBBY_TOO_LARGE, "the answer is over the limit of %zu bytes",
                            max_bytes);
    } else if (!box_is_in_langbot(sandbox->box) &&
               catalog_grants(sandbox->box->link->context, "read")) {
        status = read_rest(sandbox, path, had, size, out, error);
    } else if (size > had) {
        status = langbot_whole_fetch(sandbox, cubby_buffer_text(&source).data, had, size - had, out,
                                     error);
    }
    if (size > had) {
        remove_file(sandbox, path);
    }
    return status < 0 || out->size - before == size
               ? status
               : cubby_fail(error, CUBBY_REMOTE, "a long answer was lost in the box");
}

int langbot_whole_take(struct sandbox *sandbox, cubby_buffer *script, int timeout_sec,
                       size_t max_bytes, cubby_buffer *out, cubby_value **result,
                       cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(script, "the command", error));
    CUBBY_AUTO_VALUE cubby_value *parameters = sandbox_script_take(cubby_string_printf(
        "{ cubby_file=$(mktemp) || exit\n(\n%s\n) >\"$cubby_file\"\n"
        "cubby_status=$? cubby_size=$(wc -c <\"$cubby_file\")\n"
        "echo $cubby_size \"$cubby_file\"; head -c " FIRST_BYTES " \"$cubby_file\" | base64\n"
        "[ $cubby_size -gt " FIRST_BYTES " ] || rm -f \"$cubby_file\"; exit $cubby_status; }",
        cubby_buffer_text(script).data));
    cubby_buffer_clear(script);
    cubby_object_set_take(parameters, "timeout_sec", cubby_int(timeout_sec));
    CUBBY_TRY(sandbox_call(sandbox, "exec", parameters, result, error));
    if (cubby_text_equals(cubby_get_text(*result, "status"), "timed_out")) {
        return cubby_fail(error, CUBBY_REMOTE, "it took more than %d s", timeout_sec);
    }
    return langbot_whole_collect(sandbox, cubby_get_text(*result, "stdout"), max_bytes, out, error);
}
