/* The `glob` and `grep` tools. */
#include "box/toolset/files/file_tool.h"

#include <string.h>

#define GLOB_MAX_MATCHES 100
#define GREP_MAX_MATCHES 200
#define GREP_MAX_LINE_CHARS 500

static void set_findings(const file_call *call, const cubby_value *found, cubby_value *matches) {
    int64_t total = cubby_get_int(found, "total", 0);
    const char *cut = cubby_get_string(found, "truncated_by", NULL);
    bool full = cut && (strcmp(cut, "matches") == 0 || strcmp(cut, "bytes") == 0);
    cubby_object_set_take(call->result, "notice", cubby_value_ref(cubby_get(found, "notice")));
    cubby_object_set_take(call->result, "total", cubby_int(total));
    file_tool_set_truncation(call->result, cut);
    file_tool_set_next(call, full || total > file_tool_skip(call) + (int64_t)cubby_count(matches),
                       cubby_count(matches));
    cubby_object_set_take(call->result, "matches", matches);
}

/* An absolute glob names its own folder: all that comes before the first part with a wildcard. */
static void take_absolute_glob(files_search *search, cubby_buffer *folder) {
    const char *slash = memrchr(search->glob, '/', strcspn(search->glob, "*?[{\\"));
    cubby_buffer_append(folder, search->glob, (size_t)(slash - search->glob) + 1);
    search->path = cubby_buffer_text(folder).data;
    search->glob = slash + 1;
    search->anchored = true;
}

static int find_names(const file_call *call, cubby_error *error) {
    files_search search = {.path = call->path,
                           .glob = cubby_get_string(call->arguments, "pattern", ""),
                           .skip_clutter = true,
                           .max_matches = GLOB_MAX_MATCHES,
                           .max_bytes = FILE_TOOL_MAX_BYTES,
                           .newest_first = true,
                           .skip = file_tool_skip(call)};
    CUBBY_AUTO_BUFFER cubby_buffer folder = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (*search.glob == '/') {
        take_absolute_glob(&search, &folder);
    }
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(files_glob(call->files, &search, call->wait, &found, error));
    const cubby_value *matches = cubby_get(found, "matches");
    cubby_value *paths = cubby_array();
    CUBBY_AUTO_BUFFER cubby_buffer preview = cubby_buffer_init(3 * FILE_TOOL_MAX_BYTES);
    for (size_t i = 0; i < cubby_count(matches); i++) {
        const cubby_value *path = cubby_get(cubby_at(matches, i), "path");
        cubby_array_push_take(paths, cubby_value_ref(path));
        if (preview.size < TOOL_PREVIEW_CHARS) {
            cubby_buffer_printf(&preview, "%s%s", i ? "\n" : "", cubby_as_text(path).data);
        }
    }
    set_findings(call, found, paths);
    cubby_object_set_take(call->result, "preview", cubby_string_take(&preview));
    return 0;
}

static int run_glob(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(find_names, box, arguments, wait, result, error);
}

const tool glob_tool = {
    .name = "glob",
    .description = "Find files and directories by name, at any depth, newest first. Stays out of "
                   ".git, node_modules, build and the like unless the pattern or path names them.",
    .parameters =
        (const field[]){
            {"pattern", FIELD_TEXT | FIELD_REQUIRED,
             "Such as *.csv, data/**/*.json or *.{png,jpg}."},
            {"path", FIELD_TEXT, "The directory to look in.", .default_string = "/workspace"},
            OFFSET_PARAMETER("The first match to give."),
            {0},
        },
    .run = run_glob,
};

static int find_lines(const file_call *call, cubby_error *error) {
    files_search search = {.path = call->path,
                           .glob = cubby_get_string(call->arguments, "include", NULL),
                           .skip_clutter = true,
                           .max_matches = GREP_MAX_MATCHES,
                           .max_bytes = FILE_TOOL_MAX_BYTES,
                           .pattern = cubby_get_text(call->arguments, "pattern"),
                           .max_line_chars = GREP_MAX_LINE_CHARS,
                           .charset = cubby_get_string(call->arguments, "charset", NULL),
                           .skip = file_tool_skip(call)};
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(files_grep(call->files, &search, call->wait, &found, error));
    const cubby_value *matches = cubby_get(found, "matches");
    cubby_value *lines = cubby_array();
    for (size_t i = 0; i < cubby_count(matches); i++) {
        const cubby_value *match = cubby_at(matches, i);
        cubby_array_push_take(
            lines, CUBBY_OBJECT_OF({"file", cubby_value_ref(cubby_get(match, "path"))},
                                   {"line", cubby_value_ref(cubby_get(match, "line"))},
                                   {"content", cubby_value_ref(cubby_get(match, "text"))}));
    }
    set_findings(call, found, lines);
    return 0;
}

static int run_grep(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(find_lines, box, arguments, wait, result, error);
}

const tool grep_tool = {
    .name = "grep",
    .description = "Find the lines of text files that match a regular expression, with their "
                   "paths and numbers. Stays out of .git, node_modules, build and the like unless "
                   "the path names them.",
    .parameters =
        (const field[]){
            {"pattern", FIELD_TEXT | FIELD_REQUIRED,
             "A Perl-style expression. Start it with (?i) to ignore case."},
            {"path", FIELD_TEXT, "The file or directory to search.",
             .default_string = "/workspace"},
            {"include", FIELD_TEXT, "Search only files that match this glob, such as *.log."},
            OFFSET_PARAMETER("The first match to give."),
            CHARSET_PARAMETER,
            {0},
        },
    .run = run_grep,
};
