/* The `write` and `edit` tools. */
#include "box/tools/file_tool.h"

#include <cubby/encoding.h>

static int write_file(files *files, const cubby_value *arguments, cubby_wait wait,
                      cubby_value *result, cubby_error *error) {
    cubby_text content = cubby_get_text(arguments, "content");
    CUBBY_AUTO_BUFFER cubby_buffer decoded = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (cubby_text_equals(cubby_get_text(arguments, "encoding"), "base64")) {
        if (cubby_base64_decode(&decoded, content, error) < 0) {
            return cubby_error_prefix(error, "invalid base64 content");
        }
        content = cubby_buffer_text(&decoded);
    }
    files_target target = {cubby_get_string(arguments, "path", ""),
                           cubby_text_equals(cubby_get_text(arguments, "mode"), "append")};
    cubby_object_set_take(result, "path", cubby_string(target.path));
    return files_write(files, &target, content, wait, error);
}

static int run_write(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                     cubby_error *error) {
    return file_tool_run(write_file, box, arguments, wait, result, error);
}

const tool write_tool = {
    .name = "write",
    .description = "Make a file, replace its contents or add to its end. Missing directories are "
                   "made, and an existing file keeps its permissions.",
    .parameters =
        (const tool_parameter[]){
            {"path", CUBBY_STRING, "The file, such as /workspace/report.md.", .required = true},
            {"content", CUBBY_STRING, "What to write.", .required = true, .any_text = true},
            {"encoding", CUBBY_STRING, "Use base64 if content is encoded binary data.",
             .choices = (const char *const[]){"text", "base64", NULL}, .default_string = "text"},
            {"mode", CUBBY_STRING, "Whether to replace the contents or add to them.",
             .choices = (const char *const[]){"overwrite", "append", NULL},
             .default_string = "overwrite"},
            {0},
        },
    .changes = true,
    .run = run_write,
};

static int edit_file(files *files, const cubby_value *arguments, cubby_wait wait,
                     cubby_value *result, cubby_error *error) {
    const char *path = cubby_get_string(arguments, "path", "");
    cubby_object_set_take(result, "path", cubby_string(path));
    return files_edit(files, path, cubby_get_text(arguments, "old_string"),
                      cubby_get_text(arguments, "new_string"), wait, error);
}

static int run_edit(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(edit_file, box, arguments, wait, result, error);
}

const tool edit_tool = {
    .name = "edit",
    .description = "Replace one piece of text in a file, and leave the rest as it is. The file's "
                   "style of line endings is kept.",
    .parameters =
        (const tool_parameter[]){
            {"path", CUBBY_STRING, "The file to change.", .required = true},
            {"old_string", CUBBY_STRING, "The text to replace. It must occur exactly once.",
             .required = true, .any_text = true},
            {"new_string", CUBBY_STRING, "What takes its place.", .required = true,
             .any_text = true},
            {0},
        },
    .changes = true,
    .run = run_edit,
};
