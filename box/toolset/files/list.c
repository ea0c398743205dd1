/* The `list_files` tool. */
#include "box/engine/engine.h"
#include "box/toolset/files/file_tool.h"

#include <string.h>

static bool is_folder(const char *name) {
    return cubby_text_ends_with(cubby_text_of(name), "/");
}

static int folders_first(const void *left, const void *right) {
    const char *names[] = {*(const char *const *)left, *(const char *const *)right};
    int order = is_folder(names[1]) - is_folder(names[0]);
    order = order ? order : strcasecmp(names[0], names[1]);
    return order ? order : strcmp(names[0], names[1]);
}

static int list_folder(const file_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *listing = NULL;
    /* A larger folder comes in batches, each sorted by itself. */
    size_t first = (size_t)file_tool_skip(call) % FILES_MAX_RESULTS;
    size_t earlier = (size_t)file_tool_skip(call) - first;
    CUBBY_TRY(files_list_from(call->files, call->path, earlier, call->wait, &listing, error));
    const cubby_value *entries = cubby_get(listing, "entries");
    size_t count = cubby_count(entries);
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    CUBBY_AUTO_FREE const char **sorted = (const char **)calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        const cubby_value *entry = cubby_at(entries, i);
        bool folder = cubby_text_equals(cubby_get_text(entry, "type"), "folder");
        cubby_array_push_take(names, cubby_string_printf("%s%s", cubby_get_text(entry, "name").data,
                                                         folder ? "/" : ""));
        sorted[i] = cubby_as_text(cubby_at(names, i)).data;
    }
    qsort((void *)sorted, count, sizeof *sorted, folders_first);
    int64_t total = cubby_get_int(listing, "total", 0);
    const char *cut = total > (int64_t)(earlier + count) ? "entries" : NULL;
    cubby_value *shown = cubby_array();
    for (size_t i = first, bytes = 0; i < count; i++) {
        bytes += strlen(sorted[i]) + strlen("\"\",");
        if (bytes > TOOL_MAX_CHARS) {
            cut = "bytes";
            break;
        }
        cubby_array_push_take(shown, cubby_string(sorted[i]));
    }
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    cubby_object_set_take(call->result, "total", cubby_int(total));
    file_tool_set_truncation(call->result, cut);
    file_tool_set_next(call, cut, cubby_count(shown));
    cubby_object_set_take(call->result, "entries", shown);
    return 0;
}

static int run_list(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *absolute =
        CUBBY_OBJECT_OF({"path", box_path_absolute(NULL, cubby_get_string(arguments, "path", ""))},
                        {"offset", cubby_value_ref(cubby_get(arguments, "offset"))});
    return file_tool_run(list_folder, box, absolute, wait, result, error);
}

const tool list_files_tool = {
    .name = "list_files",
    .description = "List one directory, dotfiles included: first its directories, which end in /, "
                   "then its files.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT, "The directory. A relative one starts at /workspace.",
             .default_string = "/workspace"},
            OFFSET_PARAMETER("The first entry to give."),
            {0},
        },
    .run = run_list,
};
