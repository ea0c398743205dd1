/* The `python` tool: IPython, driven through kernel.py. */
#include "box/toolset/workbench/python.h"

#include "box/toolset/workbench/ask.h"
#include "box/toolset/workbench/shell.h"

#include <cubby/encoding.h>

#define MAX_REPORT_BYTES ((size_t)9 << 20)
#define MAX_IMAGES 8
#define MAX_FILES 20
#define MAX_PATH_BYTES 4096

extern const char python_kernel[]; /* kernel.py */
extern const char python_editor[]; /* file_editor.py */

/* It starts at the root, where no file of the user's can stand in for a module that it imports. */
static const session_kind python_kind = {
    SESSION_PART,
    "Python",
    "its variables and imports",
    &(const process_spec){
        .starts_jobs = true,
        .argv = (const char *const[]){"sh", "-c", "exec /usr/bin/python3 -u -c \"$@\" 2>&1", "sh",
                                      python_kernel, python_editor, NULL},
        .workdir = "/",
    },
};

/* Python follows the shell when that has moved, and may move by itself in between. */
static cubby_value *request_of(session *python, box *box, const cubby_value *code) {
    cubby_value *directory = shell_directory(box);
    bool moved = !cubby_value_equals(directory, python->state);
    cubby_value_free(python->state);
    python->state = directory;
    python->request++;
    return CUBBY_OBJECT_OF({"number", cubby_int((int64_t)python->request)},
                           {"code", cubby_value_ref(code)},
                           {"variables", session_new_variables(python, box)},
                           {"directory", moved ? cubby_value_ref(directory) : NULL});
}

/* Only what is really a PNG or a JPEG is passed on, under the type that its bytes have. */
static cubby_value *images_of(const cubby_value *reported) {
    CUBBY_AUTO_VALUE cubby_value *images = cubby_array();
    for (size_t i = 0; i < cubby_count(reported) && i < MAX_IMAGES; i++) {
        CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
        cubby_value_to_bytes(cubby_get(cubby_at(reported, i), "data"), &bytes, NULL);
        bool is_png = cubby_text_starts_with(cubby_as_text(bytes), "\x89PNG\r\n");
        if (is_png || cubby_text_starts_with(cubby_as_text(bytes), "\xFF\xD8\xFF")) {
            cubby_array_push_take(
                images,
                CUBBY_OBJECT_OF({"mime_type", cubby_string(is_png ? "image/png" : "image/jpeg")},
                                {"data", CUBBY_MOVE(bytes)}));
        }
    }
    return cubby_count(images) > 0 ? CUBBY_MOVE(images) : NULL;
}

static cubby_text reported_path(const cubby_value *report, const char *key) {
    return cubby_text_head_bytes(cubby_get_text(report, key), MAX_PATH_BYTES);
}

static cubby_value *files_of(const cubby_value *reported) {
    CUBBY_AUTO_VALUE cubby_value *files = cubby_array();
    for (size_t i = 0; i < cubby_count(reported) && i < MAX_FILES; i++) {
        cubby_text path = cubby_as_text(cubby_at(reported, i));
        cubby_array_push_take(files,
                              cubby_string_text(cubby_text_head_bytes(path, MAX_PATH_BYTES)));
    }
    return cubby_count(files) > 0 ? CUBBY_MOVE(files) : NULL;
}

static cubby_value *result_of(session *python, transcript *output, cubby_text report_text,
                              bool timed_out, bool include_extra) {
    CUBBY_AUTO_VALUE cubby_value *report = NULL;
    cubby_json_parse(report_text, &report, NULL);
    bool ended = process_inspect(python->process).end != PROCESS_RUNNING;
    bool ok = cubby_get_bool(report, "ok", false) && !timed_out;
    cubby_value *images = images_of(cubby_get(report, "images"));
    cubby_value *directory = cubby_string_text(reported_path(report, "directory"));
    cubby_value *interpreter = cubby_string_text(reported_path(report, "interpreter"));
    cubby_buffer content = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    bool truncated = console_write(python, output, &content);
    if (ok && content.size == 0 && images == NULL) {
        cubby_buffer_append_string(&content, "[The cell ran and printed nothing.]\n");
    }
    if (include_extra && !ended) {
        bool open_line = content.size > 0 && content.data[content.size - 1] != '\n';
        cubby_buffer_printf(&content, "%s[In %s, with %s]\n", open_line ? "\n" : "",
                            cubby_as_text(directory).data, cubby_as_text(interpreter).data);
    }
    cubby_value *notice = session_finish(python, &python_kind);
    return CUBBY_OBJECT_OF({"ok", cubby_bool(ok && !python->limit)},
                           {"status", cubby_string(timed_out ? "timed_out"
                                                   : ended   ? "ended"
                                                             : "completed")},
                           {"limit", python->limit ? cubby_string(python->limit) : NULL},
                           {"notice", notice}, {"directory", directory},
                           {"interpreter", interpreter}, {"truncated", cubby_bool(truncated)},
                           {"content", cubby_string_take(&content)},
                           {"files", files_of(cubby_get(report, "files"))}, {"images", images});
}

static int run_python(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                      cubby_error *error) {
    const cubby_value *code = cubby_get(arguments, "code");
    if (cubby_as_text(code).size > CONSOLE_MAX_REQUEST_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the code is over the limit of 1 MiB");
    }
    AUTO_SESSION session *python = NULL;
    CUBBY_TRY(session_enter(box, &python_kind, cubby_as_text(code), wait, &python, error));
    CUBBY_AUTO_VALUE cubby_value *request = request_of(python, box, code);
    AUTO_TRANSCRIPT transcript output = console_transcript(box);
    CUBBY_AUTO_BUFFER cubby_buffer report = cubby_buffer_init(MAX_REPORT_BYTES);
    int timed_out = console_ask(python, request, cubby_get_int(arguments, "timeout_sec", 0),
                                &output, &report, wait, error);
    CUBBY_TRY(timed_out);
    *result = result_of(python, &output, cubby_buffer_text(&report), timed_out > 0,
                        cubby_get_bool(arguments, "include_extra", false));
    return 0;
}

const tool python_tool = {
    .name = "python",
    .description =
        "Run a cell in this box's lasting IPython. Variables and imports stay between calls, and "
        "magics such as %pip work. You get what it prints, its last value or traceback, and its "
        "matplotlib plots as images. It has no input. It follows the shell's directory. A plot "
        "that "
        "the cell does not save itself becomes a file, which `files` names.",
    .parameters =
        (const field[]){
            {"code", FIELD_ANY_STRING | FIELD_REQUIRED, "The cell."},
            {"timeout_sec", FIELD_INT, "Seconds until the cell is interrupted. State is kept.",
             .default_number = 120, .minimum = 1, .maximum = 86400},
            {"include_extra", FIELD_BOOL, "End the output with the directory and the interpreter."},
            {0},
        },
    .changes = true,
    .session = &python_kind,
    .program = "ipython3",
    .run = run_python,
};
