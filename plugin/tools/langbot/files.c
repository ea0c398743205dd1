/* Reads a page through `exec`, in pieces that fit. They travel as base64, because output is trimmed
 * and a piece may end within a character. */
#include "plugin/tools/langbot/files.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/langbot/exec.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <string.h>

#define PIECE_BYTES 2900
#define LANGBOT_PAGE_BYTES 2048
#define MAX_PAGE_BYTES 51200
#define DEFAULT_LINES 2000
#define MAX_SCRIPT_BYTES 65536

struct page {
    const char *path;
    int64_t first_line, max_lines;
    size_t max_bytes;
    cubby_buffer bytes; /* From the start of the first line. */
    bool ends;          /* They reach the file's end. */
};

static void page_clear(struct page *page) {
    cubby_buffer_clear(&page->bytes);
}

static int64_t positive(const cubby_value *parameters, const char *key, int64_t fallback,
                        int64_t most) {
    int64_t number = cubby_get_int(parameters, key, 0);
    return number < 1 ? fallback : number < most ? number : most;
}

static int fetch_piece(struct sandbox *sandbox, struct page *page, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&script, "file=");
    cubby_buffer_append_quoted(&script, cubby_text_of(page->path));
    cubby_buffer_printf(&script,
                        "; [ -f \"$file\" ] && [ -r \"$file\" ] && tail -n +%" PRId64
                        " \"$file\" | tail -c +%zu | head -c %d | base64",
                        page->first_line, page->bytes.size + 1, PIECE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(sandbox_run_take(sandbox, &script, &result, error));
    if (!cubby_get_bool(result, "ok", false)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "%s is no file that can be read", page->path);
    }
    size_t before = page->bytes.size;
    CUBBY_TRY(cubby_base64_decode(&page->bytes, cubby_get_text(result, "stdout"), error));
    page->ends = page->bytes.size - before < PIECE_BYTES;
    return 0;
}

/* The start of what was fetched that is whole lines within the limits, and how many they are. */
static cubby_text whole_lines(const struct page *page, int64_t *count) {
    cubby_text all = cubby_buffer_text(&page->bytes);
    size_t size = 0;
    for (*count = 0; *count < page->max_lines && size < all.size; ++*count) {
        const char *newline = memchr(all.data + size, '\n', all.size - size);
        size_t end = newline ? (size_t)(newline + 1 - all.data) : all.size;
        if (end > page->max_bytes || (!newline && !page->ends)) {
            break;
        }
        size = end;
    }
    return (cubby_text){all.data, size};
}

static bool is_full(const struct page *page, size_t page_chars) {
    int64_t count = 0;
    whole_lines(page, &count);
    return page->ends || page->bytes.size > page->max_bytes || count == page->max_lines ||
           (count > 0 && cubby_text_count_chars(cubby_buffer_text(&page->bytes)) >= page_chars);
}

/* As LangBot gives it: with `\n` between lines, and none after the last. */
static cubby_value *content_of(cubby_text lines) {
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(lines.size);
    for (size_t i = 0; i < lines.size; i++) {
        bool last = i + 1 == lines.size;
        if (last ? lines.data[i] != '\n' : memcmp(lines.data + i, "\r\n", 2) != 0) {
            cubby_buffer_append(&plain, lines.data + i, 1);
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(3 * lines.size);
    cubby_buffer_append_utf8(&content, cubby_buffer_text(&plain));
    return cubby_string_take(&content);
}

static cubby_value *result_of(const struct page *page) {
    int64_t count = 0;
    cubby_text lines = whole_lines(page, &count);
    cubby_value *notice = NULL;
    if (count == 0 && page->bytes.size > 0) {
        count = 1;
        lines = cubby_text_head_bytes(cubby_buffer_text(&page->bytes), page->max_bytes);
        notice = cubby_string_printf("This is only the start of a long line. For the rest, use "
                                     "exec: sed -n %" PRId64 "p FILE | tail -c +%zu",
                                     page->first_line, lines.size + 1);
    } else if (!cubby_text_is_utf8(lines)) {
        notice = cubby_string("This is not UTF-8 text, and bad bytes show as U+FFFD. Convert it "
                              "with iconv.");
    }
    bool more = !page->ends || lines.size < page->bytes.size;
    int64_t next = page->first_line + count;
    return CUBBY_OBJECT_OF({"ok", cubby_bool(true)}, {"truncated", cubby_bool(more)},
                           {"start_line", cubby_int(page->first_line)},
                           {"end_line", cubby_int(next - 1)},
                           {"next_offset", more ? cubby_int(next) : cubby_null()},
                           {"notice", notice}, {"content", content_of(lines)});
}

static cubby_value *read_page(struct sandbox *sandbox, const cubby_value *parameters,
                              size_t page_chars, cubby_error *error) {
    CUBBY_CLEANUP(page_clear)
    struct page page = {
        .path = cubby_get_string(parameters, "path", ""),
        .first_line = positive(parameters, "offset", 1, INT32_MAX),
        .max_lines = positive(parameters, "limit", DEFAULT_LINES, INT32_MAX),
        .max_bytes = (size_t)positive(parameters, "max_bytes", MAX_PAGE_BYTES, MAX_PAGE_BYTES),
        .bytes = cubby_buffer_init(2 * (size_t)MAX_PAGE_BYTES),
    };
    while (!is_full(&page, page_chars)) {
        if (fetch_piece(sandbox, &page, error) < 0) {
            return NULL;
        }
    }
    return result_of(&page);
}

static bool lost_its_middle(const cubby_value *result) {
    const char *error = cubby_get_string(result, "error", "");
    return error[0] == '{' && strstr(error, " characters truncated] ...\n");
}

/* Whether LangBot's page ends sooner than the model asked, or at a line that it cannot pass. */
static bool falls_short(const cubby_value *parameters, const cubby_value *result) {
    int64_t next = cubby_get_int(result, "next_offset", 0);
    int64_t lines = next - cubby_get_int(result, "start_line", 0);
    bool capped = cubby_get_int(result, "max_bytes", 0) == LANGBOT_PAGE_BYTES &&
                  positive(parameters, "max_bytes", INT32_MAX, INT32_MAX) > LANGBOT_PAGE_BYTES;
    return next > 0 && (lines == 0 || (capped && lines < cubby_get_int(result, "max_lines", 0)));
}

static cubby_value *failure(const char *why) {
    return CUBBY_OBJECT_OF({"ok", cubby_bool(false)}, {"error", cubby_string(why)});
}

cubby_value *langbot_files_mend(struct sandbox *sandbox, const char *tool,
                                const cubby_value *parameters, const cubby_value *result,
                                size_t page_chars) {
    bool reads = strcmp(tool, "read") == 0 &&
                 !cubby_text_equals(cubby_get_text(parameters, "encoding"), "base64") &&
                 catalog_grants(sandbox->box->link->context, "exec");
    /* LangBot reads nothing outside /workspace. */
    bool saved = cubby_text_starts_with(cubby_get_text(parameters, "path"), LANGBOT_OUTPUT_ROOT);
    if (reads && (saved || lost_its_middle(result) || falls_short(parameters, result))) {
        cubby_error error = {0};
        cubby_value *page = read_page(sandbox, parameters, page_chars, &error);
        if (page || saved) {
            return page ? page : failure(error.message);
        }
    }
    if (lost_its_middle(result)) {
        return failure(
            "The answer is longer than this host's file tools can give. Ask for less, or "
            "use exec with ls, find or grep: its long output is kept whole.");
    }
    return NULL;
}
