/* The lasting shell has one terminal for all output, so stderr goes through a file. */
#include "box/episode/command.h"

#include "box/engine/process.h"
#include "box/toolset/common/transcript.h"
#include "box/toolset/toolset.h"
#include "box/toolset/workbench/shell.h"

#define ERROR_FILE "/dev/shm/.stderr" /* On a file system of limited size. */
#define KEPT_BYTES (TRANSCRIPT_MAX_CHARS * 2)
#define COLLECT_MS 10000
#define TIMEOUT_EXIT_CODE 124

/* One line, which the shell does not split into commands that stop at the first failure. */
static cubby_value *line_of(const agent_shell *self, cubby_text command) {
    CUBBY_AUTO_BUFFER cubby_buffer plain = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer quoted = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    text_append_with_lf(cubby_text_skip_bom(command), &plain);
    cubby_buffer_append_quoted(&quoted, cubby_buffer_text(&plain));
    if (!self->started) {
        cubby_buffer_printf(&line, "cd %s; ", self->folder);
    }
    cubby_buffer_append_string(&line, "{ builtin eval -- ");
    for (size_t i = 0; i < quoted.size; i++) {
        if (quoted.data[i] == '\n') {
            cubby_buffer_append_string(&line, "'$'\\n''");
        } else {
            cubby_buffer_append(&line, &quoted.data[i], 1);
        }
    }
    cubby_buffer_append_string(&line, "; } </dev/null 2>>" ERROR_FILE);
    return cubby_string_take(&line);
}

/* The file is the agent's to spoil, which costs it only this text. */
static void errors_collect(box *box, cubby_wait wait, cubby_buffer *out) {
    process_spec spec = {.script = cubby_text_of("if [ -s " ERROR_FILE " ]; then cat " ERROR_FILE
                                                 "; : >" ERROR_FILE "; fi"),
                         .timeout_ms = COLLECT_MS,
                         .head_bytes = KEPT_BYTES,
                         .tail_bytes = KEPT_BYTES,
                         .label = "collect a step's stderr"};
    AUTO_PROCESS process *reader = NULL;
    if (process_start(box, &spec, wait, &reader, NULL) < 0 ||
        process_wait(reader, wait, NULL) < 0) {
        return;
    }
    AUTO_TRANSCRIPT transcript errors = transcript_init();
    uint64_t written = process_inspect(reader).written[PROCESS_STDOUT];
    for (uint64_t offset = 0, before = 1; offset < written && offset != before;) {
        CUBBY_AUTO_BUFFER cubby_buffer piece = cubby_buffer_init(KEPT_BYTES);
        before = offset;
        transcript_skip(&errors, process_read(reader, PROCESS_STDOUT, &offset, KEPT_BYTES, &piece));
        transcript_add(&errors, cubby_buffer_text(&piece));
    }
    transcript_write(&errors, out);
}

int agent_shell_run(agent_shell *self, cubby_text command, int64_t timeout_ms, cubby_wait wait,
                    cubby_value **result, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *arguments = CUBBY_OBJECT_OF(
        {"command", line_of(self, command)}, {"timeout_sec", cubby_int((timeout_ms + 999) / 1000)});
    CUBBY_AUTO_VALUE cubby_value *ran = NULL;
    CUBBY_TRY(toolset_call(self->box, shell_tool.name, arguments, wait, &ran, error));
    cubby_text status = cubby_get_text(ran, "status");
    self->started = !cubby_text_equals(status, "ended");

    CUBBY_AUTO_BUFFER cubby_buffer errors = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    errors_collect(self->box, wait, &errors);
    if (cubby_get_text(ran, "notice").size > 0) {
        bool open_line = errors.size > 0 && errors.data[errors.size - 1] != '\n';
        cubby_buffer_printf(&errors, "%s[%s]\n", open_line ? "\n" : "",
                            cubby_get_text(ran, "notice").data);
    }
    *result =
        CUBBY_OBJECT_OF({"stdout", cubby_value_ref(cubby_get(ran, "content"))},
                        {"stderr", cubby_string_take(&errors)},
                        {"exit_code", cubby_int(cubby_text_equals(status, "timed_out")
                                                    ? TIMEOUT_EXIT_CODE
                                                    : cubby_get_int(ran, "exit_code", 0))},
                        {"current_dir", self->started ? cubby_value_ref(cubby_get(ran, "directory"))
                                                      : cubby_string(self->folder)});
    return 0;
}
