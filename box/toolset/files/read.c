/* The `read` tool. `content` comes last in a result, so that a cut leaves the way to go on. */
#include "box/toolset/files/file_tool.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <sys/param.h>

#define MAX_COLUMN (INT64_MAX / 2)
#define SNIFF_BYTES 1024

static int read_folder(const file_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *listing = NULL;
    CUBBY_TRY(files_list_from(call->files, call->path, (size_t)file_tool_skip(call), call->wait,
                              &listing, error));
    const cubby_value *entries = cubby_get(listing, "entries");
    int64_t total = cubby_get_int(listing, "total", 0);
    const char *cut =
        total > file_tool_skip(call) + (int64_t)cubby_count(entries) ? "entries" : NULL;
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(FILE_TOOL_MAX_BYTES);
    size_t count = 0;
    for (; count < cubby_count(entries); count++) {
        cubby_text name = cubby_get_text(cubby_at(entries, count), "name");
        if (names.size + 1 + name.size > names.max_bytes) {
            cut = "bytes";
            break;
        }
        cubby_buffer_append(&names, "\n", count > 0);
        cubby_buffer_append_text(&names, name);
    }
    cubby_object_set_take(call->result, "is_directory", cubby_bool(true));
    cubby_object_set_take(call->result, "total", cubby_int(total));
    file_tool_set_truncation(call->result, cut);
    file_tool_set_next(call, cut, count);
    cubby_object_set_take(call->result, "content", cubby_string_take(&names));
    return 0;
}

static int read_base64(const file_call *call, cubby_error *error) {
    int64_t offset = cubby_get_int(call->arguments, "byte_offset", 0);
    size_t max_bytes = (size_t)cubby_get_int(call->arguments, "max_bytes", 0);
    files_source source = {call->path};
    file_info info;
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(max_bytes + 1);
    CUBBY_TRY(files_select(call->files, &source, call->wait, &info, error));
    CUBBY_TRY(files_read(call->files, offset, max_bytes + 1, &bytes, call->wait, error));
    bool more = bytes.size > max_bytes;
    int64_t length = (int64_t)(more ? max_bytes : bytes.size);
    CUBBY_AUTO_BUFFER cubby_buffer content = cubby_buffer_init(2 * max_bytes + 8);
    cubby_base64_encode(&content, (cubby_text){cubby_buffer_text(&bytes).data, (size_t)length});
    CUBBY_AUTO_VALUE cubby_value *findings = CUBBY_OBJECT_OF(
        {"encoding", cubby_string("base64")}, {"byte_offset", cubby_int(offset)},
        {"length", cubby_int(length)}, {"size_bytes", cubby_int(info.size)},
        {"has_more", cubby_bool(more)},
        {"next_byte_offset", more ? cubby_int(offset + length) : cubby_null()},
        {"max_bytes", cubby_int((int64_t)max_bytes)}, {"content", cubby_string_take(&content)});
    cubby_object_merge(call->result, findings);
    return 0;
}

static cubby_value *notice_of(cubby_text content, int64_t line, int64_t next_column) {
    CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(512);
    if (!cubby_text_is_utf8(content) || cubby_text_has_nul(content)) {
        cubby_buffer_append_string(
            &notice, "This is not UTF-8 text, and bad bytes show as U+FFFD. Give its charset, such "
                     "as GBK, CP932, CP1252 or UTF-16LE, or read it as base64.");
    }
    if (next_column > 0) {
        cubby_buffer_printf(&notice,
                            "%sThis line goes on: read offset %" PRId64 " with column %" PRId64
                            " for more of it.",
                            notice.size > 0 ? " " : "", line, next_column);
    }
    return notice.size > 0 ? cubby_string_take(&notice) : NULL;
}

/* Whether a file begins as no text does. A PDF may be all ASCII. */
static bool is_binary(const file_call *call) {
    files_source source = {call->path};
    file_info info;
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(SNIFF_BYTES);
    if (files_select(call->files, &source, call->wait, &info, NULL) < 0 ||
        files_read(call->files, 0, SNIFF_BYTES, &bytes, call->wait, NULL) < 0) {
        return false;
    }
    cubby_text head = cubby_text_skip_bom(cubby_buffer_text(&bytes));
    for (size_t i = 0; i < head.size; i++) {
        unsigned char next = (unsigned char)head.data[i];
        if (next < '\a' || (next > '\r' && next < '\033')) {
            return true;
        }
    }
    return cubby_text_starts_with(cubby_text_trim(head), "%PDF-");
}

static int read_text(const file_call *call, cubby_error *error) {
    files_lines request = {call->path,
                           cubby_get_int(call->arguments, "offset", 1),
                           cubby_get_int(call->arguments, "limit", 0),
                           cubby_get_int(call->arguments, "max_bytes", 0),
                           MIN(MAX(cubby_get_int(call->arguments, "column", 1), 1) - 1, MAX_COLUMN),
                           cubby_get_string(call->arguments, "charset", NULL)};
    int64_t start_line = 0;
    int64_t end_line = 0;
    CUBBY_TRY(file_tool_lines(call, &start_line, &end_line, error));
    if (start_line < 0) {
        return cubby_fail(error, CUBBY_INVALID, "start_line counts from 1");
    }
    request.first_line = start_line > 0 ? start_line : request.first_line;
    bool range_fits = end_line > 0 && end_line - start_line < request.max_lines;
    request.max_lines = range_fits ? end_line - start_line + 1 : request.max_lines;
    CUBBY_AUTO_VALUE cubby_value *page = NULL;
    CUBBY_TRY(files_read_lines(call->files, &request, call->wait, &page, error));
    const char *cut = cubby_get_string(page, "truncated_by", NULL);
    int64_t next = request.first_line + cubby_get_int(page, "lines", 0);
    bool partial = cubby_get_bool(page, "partial", false);
    cut = range_fits && next > end_line && !partial ? NULL : cut;
    cubby_text content = cubby_get_text(page, "content");
    if (partial && content.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "max_bytes is too small for one character");
    }
    int64_t next_column = partial ? request.skip_bytes + (int64_t)content.size + 1 : 0;
    CUBBY_AUTO_BUFFER cubby_buffer repaired = cubby_buffer_init(3 * FILE_TOOL_MAX_BYTES);
    cubby_buffer_append_utf8(&repaired, content);
    CUBBY_AUTO_VALUE cubby_value *findings = CUBBY_OBJECT_OF(
        {"start_line", cubby_int(request.first_line)}, {"end_line", cubby_int(next - 1)},
        {"next_offset", cut ? cubby_int(next) : cubby_null()},
        {"max_lines", cubby_int(request.max_lines)}, {"max_bytes", cubby_int(request.max_bytes)},
        {"next_column", partial ? cubby_int(next_column) : NULL},
        {"charset",
         cubby_get(page, "charset") ? cubby_value_ref(cubby_get(page, "charset")) : NULL},
        {"binary", !cubby_get(page, "charset") && is_binary(call) ? cubby_bool(true) : NULL},
        {"notice", notice_of(content, request.first_line, next_column)},
        {"content", cubby_string_take(&repaired)});
    file_tool_set_truncation(call->result, cut);
    cubby_object_merge(call->result, findings);
    return 0;
}

static int read_path(const file_call *call, cubby_error *error) {
    file_info info;
    CUBBY_TRY(files_stat(call->files, call->path, call->wait, &info, error));
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    if (info.is_folder) {
        return read_folder(call, error);
    }
    bool base64 = cubby_text_equals(cubby_get_text(call->arguments, "encoding"), "base64");
    return (base64 ? read_base64 : read_text)(call, error);
}

static int run_read(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(read_path, box, arguments, wait, result, error);
}

const tool read_tool = {
    .name = "read",
    .description = "Read a page of a file's lines, a range of its bytes as base64, or the names in "
                   "a directory. If there is more, the result says where to go on.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT | FIELD_REQUIRED,
             "A file or directory, such as /workspace/notes.txt."},
            OFFSET_PARAMETER("The first line or name to give, counting from 1."),
            {"limit", FIELD_INT, "The most lines to give.", .default_number = 2000, .minimum = 1,
             .maximum = 10000},
            {"max_bytes", FIELD_INT, "The most bytes of the file to give.",
             .default_number = FILE_TOOL_MAX_BYTES, .minimum = 1, .maximum = FILE_TOOL_MAX_BYTES},
            {"encoding", FIELD_TEXT, "Use base64 for a binary file.",
             FIELD_ONE_OF("text", "base64"), .default_string = "text"},
            {"byte_offset", FIELD_INT | FIELD_DEFAULT_ZERO,
             "With base64, the first byte to give, counting from 0."},
            {"column", FIELD_INT, "To go on within a very long line: the last next_column."},
            CHARSET_PARAMETER,
            LINE_PARAMETER("start_line", "In place of offset: the first line of a range."),
            LINE_PARAMETER("end_line", "The last line of that range."),
            {0},
        },
    .run = run_read,
};
