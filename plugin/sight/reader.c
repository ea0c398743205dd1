/* The reader's modules travel with each request, so a box keeps nothing of them. It prints a line
 * of JSON and then its images' bytes. */
#include "plugin/sight/reader.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/langbot/whole.h"

#include <cubby/encoding.h>
#include <string.h>

#define TIMEOUT_S 110
#define NOT_INSTALLED 127
#define DEFAULT_LINES 2000
#define MAX_LINES 10000
#define MAX_PAGE_BYTES 51200
#define MAX_IMAGE_BYTES 3750000 /* 5 MB as base64. */
#define MAX_ANSWER_BYTES ((size_t)8 << 20)

/* Each after those that it imports. */
#define MODULES(X) \
    X(limits)      \
    X(markup)      \
    X(sheets) X(prose) X(opendocument) X(pdf) X(pictures) X(signatures) X(kinds) X(pages) X(main)
#define DECLARE(name) extern const char reader_##name##_source[];
#define MEMBER(name) {#name, cubby_string(reader_##name##_source)},
MODULES(DECLARE)

static const char LOADER[] = "import json, sys\n"
                             "sources, request = json.load(sys.stdin.buffer)\n"
                             "sys.modules[\"reader\"] = type(sys)(\"reader\")\n"
                             "for name, source in sources.items():\n"
                             "    module = sys.modules[\"reader.\" + name] = type(sys)(name)\n"
                             "    module.__package__ = \"reader\"\n"
                             "    exec(source, vars(module))\n"
                             "module.main(request)";

static int64_t bounded(const cubby_value *parameters, const char *key, int64_t fallback,
                       int64_t most) {
    int64_t number = cubby_get_int(parameters, key, 0);
    return number < 1 ? fallback : number < most ? number : most;
}

cubby_value *reader_page(const cubby_value *parameters, size_t max_chars, bool sees) {
    int64_t offset = bounded(parameters, "offset", 1, INT32_MAX);
    int64_t first = bounded(parameters, "start_line", offset, INT32_MAX);
    int64_t limit = bounded(parameters, "limit", DEFAULT_LINES, MAX_LINES);
    int64_t range = bounded(parameters, "end_line", 0, INT32_MAX) - first + 1;
    return CUBBY_OBJECT_OF(
        {"path", cubby_value_ref(cubby_get(parameters, "path"))}, {"offset", cubby_int(first)},
        {"limit", cubby_int(range > 0 && range < limit ? range : limit)},
        {"max_bytes", cubby_int(bounded(parameters, "max_bytes", MAX_PAGE_BYTES, MAX_PAGE_BYTES))},
        {"max_chars", cubby_int(max_chars < INT32_MAX ? (int64_t)max_chars : INT32_MAX)},
        {"sees", cubby_bool(sees)});
}

const char *reader_image_type(cubby_text bytes) {
    if (bytes.size < 12 || bytes.size > MAX_IMAGE_BYTES) {
        return NULL;
    }
    return cubby_text_starts_with(bytes, "\x89PNG")        ? "image/png"
           : cubby_text_starts_with(bytes, "\xff\xd8\xff") ? "image/jpeg"
           : cubby_text_starts_with(bytes, "GIF8")         ? "image/gif"
           : memcmp(bytes.data + 8, "WEBP", 4) == 0        ? "image/webp"
                                                           : NULL;
}

/* Each of `named` is the size of the next image in `rest`, or the digest of one in `had`. */
static cubby_value *images_of(const cubby_value *named, const cubby_value *had, cubby_text *rest) {
    cubby_value *images = cubby_array();
    for (size_t i = 0; i < cubby_count(named); i++) {
        size_t size = (size_t)cubby_as_int(cubby_at(named, i), 0);
        cubby_text bytes = cubby_get_text(had, cubby_as_string(cubby_at(named, i), ""));
        if (size > 0 && size <= rest->size) {
            bytes = (cubby_text){rest->data, size};
            *rest = (cubby_text){rest->data + size, rest->size - size};
        }
        if (reader_image_type(bytes)) {
            cubby_array_push_take(images, cubby_bytes(bytes.data, bytes.size));
        }
    }
    return images;
}

static int parse(cubby_text printed, const cubby_value *had, cubby_value **answers,
                 cubby_error *error) {
    size_t head = strcspn(printed.data, "\n");
    CUBBY_AUTO_VALUE cubby_value *items = NULL;
    if (head == printed.size ||
        cubby_json_parse((cubby_text){printed.data, head}, &items, NULL) < 0) {
        return cubby_fail(error, CUBBY_REMOTE, "the box gave no answer");
    }
    cubby_text rest = {printed.data + head + 1, printed.size - head - 1};
    *answers = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i);
        cubby_array_push_take(
            *answers,
            CUBBY_OBJECT_OF({"result", cubby_value_ref(cubby_get(item, "result"))},
                            {"digest", cubby_value_ref(cubby_get(item, "digest"))},
                            {"images", images_of(cubby_get(item, "images"), had, &rest)}));
    }
    return 0;
}

static int explain(const cubby_value *outcome, cubby_error *error) {
    int64_t status = cubby_get_int(outcome, "exit_code", 0);
    if (status == NOT_INSTALLED) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the box lacks python3");
    }
    if (status == 128 + 9) {
        return cubby_fail(error, CUBBY_LIMIT, "the box has too little memory for it");
    }
    cubby_text said = cubby_text_trim(cubby_get_text(outcome, "stderr"));
    const char *newline = memrchr(said.data, '\n', said.size);
    const char *last = newline ? newline + 1 : said.data;
    return cubby_fail(error, CUBBY_REMOTE, "its reader failed: %.*s", (int)strcspn(last, "\n"),
                      last);
}

int reader_ask(struct sandbox *sandbox, const cubby_value *pages, const cubby_value *had,
               cubby_value **answers, cubby_error *error) {
    if (!catalog_grants(sandbox->box->link->context, "exec")) {
        return cubby_fail(error, CUBBY_DENIED, "this run may not use exec");
    }
    cubby_value *digests = cubby_array();
    for (size_t i = 0; i < cubby_count(had); i++) {
        cubby_array_push_take(digests, cubby_string_text(cubby_key_at(had, i)));
    }
    CUBBY_AUTO_VALUE cubby_value *input =
        CUBBY_ARRAY_OF(CUBBY_OBJECT_OF(MODULES(MEMBER)),
                       CUBBY_OBJECT_OF({"pages", cubby_value_ref(pages)}, {"had", digests}));
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(input), *outcome = NULL;
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer printed = cubby_buffer_init(MAX_ANSWER_BYTES);
    /* Not in /workspace, where a user's json.py would be taken for Python's. */
    cubby_buffer_append_string(&script, "cd / && printf %s ");
    cubby_buffer_append_quoted(&script, cubby_as_text(json));
    cubby_buffer_printf(&script, " | python3 -c '%s'", LOADER);
    CUBBY_TRY(langbot_whole_take(sandbox, &script, TIMEOUT_S, MAX_ANSWER_BYTES, &printed, &outcome,
                                 error));
    if (cubby_get_int(outcome, "exit_code", 0) != 0) {
        return explain(outcome, error);
    }
    return parse(cubby_buffer_text(&printed), had, answers, error);
}
