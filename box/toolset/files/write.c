/* The `write`, `edit` and `undo_edit` tools. */
#include "box/toolset/files/file_tool.h"
#include "box/toolset/workbench/variables.h"

#include <cubby/encoding.h>

#define NOT_UTF8 "The file is not UTF-8, so the diff shows U+FFFD for some bytes. They are intact."

static int change_file(const file_call *call, files_change *change, cubby_error *error) {
    CUBBY_TRY(file_tool_lines(call, &change->start_line, &change->end_line, error));
    if (change->start_line > 0 && !cubby_get(call->arguments, "end_line")) {
        return cubby_fail(error, CUBBY_INVALID,
                          "give end_line too: the last line to replace, -1 for the file's end, or "
                          "start_line - 1 to insert");
    }
    change->path = call->path;
    change->whole &= change->start_line == 0;
    change->charset = cubby_get_string(call->arguments, "charset", NULL);
    change->lint = variables_want_lint(call->box);
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(files_apply(call->files, change, call->wait, &outcome, error));
    const char *mistake = cubby_get_string(outcome, "syntax_error", NULL);
    bool applied = cubby_get_bool(outcome, "applied", false);
    cubby_value *notice = NULL;
    if (applied && mistake) {
        notice = cubby_string_printf("The file still has a syntax error: %s", mistake);
    } else if (applied && !cubby_get_bool(outcome, "undoable", false)) {
        notice = cubby_string("The old contents could not be kept, so this cannot be undone.");
    } else if (applied && cubby_get_bool(outcome, "not_utf8", false)) {
        notice = cubby_string(change->whole ? "The file was not UTF-8, and now is. To keep its "
                                              "encoding, write it again with its charset."
                                            : NOT_UTF8);
    }
    CUBBY_AUTO_VALUE cubby_value *findings = CUBBY_OBJECT_OF(
        {"ok", cubby_bool(applied)}, {"path", cubby_string(call->path)}, {"notice", notice},
        {"error", applied ? NULL
                          : cubby_string_printf("The change was not applied, since it adds a "
                                                "syntax error: %s",
                                                mistake ? mistake : "")},
        {"diff", change->whole ? NULL : cubby_value_ref(cubby_get(outcome, "diff"))});
    cubby_object_merge(call->result, findings);
    return 0;
}

static int write_file(const file_call *call, cubby_error *error) {
    cubby_text content = cubby_get_text(call->arguments, "content");
    CUBBY_AUTO_BUFFER cubby_buffer decoded = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    bool raw = cubby_text_equals(cubby_get_text(call->arguments, "encoding"), "base64");
    if (raw) {
        if (cubby_base64_decode(&decoded, content, error) < 0) {
            return cubby_error_prefix(error, "invalid base64 content");
        }
        content = cubby_buffer_text(&decoded);
    }
    if (!cubby_text_equals(cubby_get_text(call->arguments, "mode"), "append")) {
        return change_file(call, &(files_change){.new_text = content, .whole = true, .raw = raw},
                           error);
    }
    if (cubby_get_int(call->arguments, "start_line", 0) > 0) {
        return cubby_fail(error, CUBBY_INVALID, "a range of lines cannot go with mode append");
    }
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    files_change addition = {call->path, content,
                             .charset = cubby_get_string(call->arguments, "charset", NULL)};
    return raw ? files_write(call->files, &(files_target){call->path, true}, content, call->wait,
                             error)
               : files_append(call->files, &addition, call->wait, error);
}

static int run_write(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                     cubby_error *error) {
    return file_tool_run(write_file, box, arguments, wait, result, error);
}

#define START_LINE_HELP "The first line to replace, counting from 1. -1 adds to the end."
#define END_LINE_HELP "The last line to replace. -1 is the file's last; start_line - 1 inserts."

const tool write_tool = {
    .name = "write",
    .description = "Make a file, replace its contents or some of its lines, or add to its end. "
                   "Missing directories are made, and an existing file keeps its permissions.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT | FIELD_REQUIRED, "The file, such as /workspace/report.md."},
            {"content", FIELD_ANY_STRING | FIELD_REQUIRED, "What to write."},
            {"encoding", FIELD_TEXT, "Use base64 if content is encoded binary data.",
             FIELD_ONE_OF("text", "base64"), .default_string = "text"},
            {"mode", FIELD_TEXT, "Whether to replace the contents or add to them.",
             FIELD_ONE_OF("overwrite", "append"), .default_string = "overwrite"},
            CHARSET_PARAMETER,
            LINE_PARAMETER("start_line", START_LINE_HELP),
            LINE_PARAMETER("end_line", END_LINE_HELP),
            {0},
        },
    .changes = true,
    .only_files = true,
    .run = run_write,
};

static int edit_file(const file_call *call, cubby_error *error) {
    files_change change = {.old_text = cubby_get_text(call->arguments, "old_string"),
                           .new_text = cubby_get_text(call->arguments, "new_string")};
    return change_file(call, &change, error);
}

static int run_edit(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(edit_file, box, arguments, wait, result, error);
}

const tool edit_tool = {
    .name = "edit",
    .description = "Replace one piece of text, or a range of lines, in a file, and get the diff. "
                   "The rest stays as it is, and the file's style of line endings is kept.",
    .parameters =
        (const field[]){
            {"path", FIELD_TEXT | FIELD_REQUIRED, "The file to change."},
            {"old_string", FIELD_ANY_STRING,
             "The text to replace. It must occur exactly once in the file, or in the range. Leave "
             "it out to replace the whole range."},
            {"new_string", FIELD_ANY_STRING | FIELD_REQUIRED, "What takes its place."},
            CHARSET_PARAMETER,
            LINE_PARAMETER("start_line", START_LINE_HELP),
            LINE_PARAMETER("end_line", END_LINE_HELP),
            {0},
        },
    .changes = true,
    .only_files = true,
    .run = run_edit,
};

static int undo_change(const file_call *call, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(files_undo(call->files, call->path, call->wait, &outcome, error));
    cubby_object_set_take(call->result, "path", cubby_string(call->path));
    if (cubby_get_bool(outcome, "not_utf8", false)) {
        cubby_object_set_take(call->result, "notice", cubby_string(NOT_UTF8));
    }
    cubby_object_remove(outcome, "not_utf8");
    cubby_object_merge(call->result, outcome);
    return 0;
}

static int run_undo(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    return file_tool_run(undo_change, box, arguments, wait, result, error);
}

const tool undo_edit_tool = {
    .name = "undo_edit",
    .description = "Take back the last edit or write of a file. Call it again to go further back.",
    .parameters = (const field[]){{"path", FIELD_TEXT | FIELD_REQUIRED, "The file."}, {0}},
    .changes = true,
    .only_files = true,
    .run = run_undo,
};
