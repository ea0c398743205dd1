/* The `shell` tool: bash on a terminal, driven through shell.sh. */
#include "box/toolset/workbench/shell.h"

#include "box/toolset/workbench/console.h"
#include "sdk/core/file.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define MAX_TYPED_LINE_BYTES 4000 /* A terminal silently drops what is past 4095. */
#define MAX_REPORT_BYTES 8192
#define MAX_SETTLE_MS 4000
#define START_SCRIPT \
    "export __cubby_setup=\"$1\" PS1= PS2=; exec bash --noprofile --norc --noediting -i <&3 3<&-"

extern const char shell_setup[]; /* shell.sh */

static const session_kind shell_kind = {
    SESSION_PART,
    "shell",
    "its directory, variables and jobs",
    &(const process_spec){
        .argv = (const char *const[]){"sh", "-c", START_SCRIPT, "sh", shell_setup, NULL},
        .terminal = true,
        .open_stdin = true,
        .rows = 50,
        .columns = 200,
    },
};

typedef struct call {
    box *box;
    session *shell;
    transcript *output;
    cubby_buffer *report;
    const char *status;
    int exit_code; /* If not 0, it takes the place of the reported one. */
} call;

cubby_value *shell_directory(box *box) {
    return session_directory(box, &shell_kind);
}

static int command_send(call *self, cubby_text command, cubby_wait wait, cubby_error *error) {
    session *shell = self->shell;
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(1024);
    if (shell->request == 0) {
        cubby_buffer_append_string(&line, "eval \"$__cubby_setup\"; unset __cubby_setup\n");
    }
    /* After an unclosed quote, bash 5.2 takes no reserved word at the start of the next line. */
    cubby_buffer_printf(&line,
                        "__cubby_read %" PRIu64 " 2>/dev/null; builtin eval \"$__cubby_run\"\n",
                        ++shell->request);
    CUBBY_AUTO_BUFFER cubby_buffer request = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&request, "%crequest %" PRIu64 "%c", 0, shell->request, 0);
    if (cubby_as_bool(shell->state, false)) {
        cubby_buffer_append_string(&request, "__cubby_drop_input\n");
        cubby_value_clear(&shell->state);
    }
    CUBBY_AUTO_VALUE cubby_value *variables = session_new_variables(shell, self->box);
    for (size_t i = 0; i < cubby_count(variables); i++) {
        bool gone = cubby_value_is(cubby_at(variables, i), CUBBY_NULL);
        cubby_buffer_printf(&request, "builtin %s -- ", gone ? "unset -v" : "export");
        cubby_buffer_append_quoted(&request, cubby_key_at(variables, i));
        if (!gone) {
            cubby_buffer_append_string(&request, "=");
            cubby_buffer_append_quoted(&request, cubby_as_text(cubby_at(variables, i)));
        }
        cubby_buffer_append_string(&request, "\n");
    }
    cubby_buffer_append(&request, "", 1);
    text_append_with_lf(cubby_text_skip_bom(command), &request);
    cubby_buffer_append(&request, "", 1);
    CUBBY_TRY(cubby_buffer_check(&request, "the command", error));
    /* If the shell is gone, sending the request finds that out. */
    fd_write_all(shell->channels[0], cubby_buffer_text(&line), wait, "the shell", NULL);
    return console_send(shell, cubby_buffer_text(&request), wait, error);
}

static int input_send(call *self, cubby_text text, cubby_wait wait, cubby_error *error) {
    self->shell->state = cubby_bool(true); /* What the command leaves unread must be dropped. */
    if (cubby_text_equals(cubby_text_trim(text), "ctrl+d")) {
        return process_write(self->shell->process, cubby_text_of("\004"), wait, error);
    }
    for (const char *line = text.data; *line != '\0'; line += strspn(line, "\n")) {
        size_t size = strcspn(line, "\n");
        if (size > MAX_TYPED_LINE_BYTES) {
            return cubby_fail(error, CUBBY_TOO_LARGE,
                              "a line of input is over the terminal's limit of %d bytes",
                              MAX_TYPED_LINE_BYTES);
        }
        line += size;
    }
    session_notice(self->shell, "A command was running, so the text went to its input.");
    CUBBY_TRY(process_write(self->shell->process, text, wait, error));
    return process_write(self->shell->process,
                         (cubby_text){"\n", !cubby_text_ends_with(text, "\n")}, wait, error);
}

/* A signal that came after the command's end costs the shell the next line that it reads, and it
 * prints a newline, which is nobody's output. Empty requests take both, until one is answered. */
static void settle(call *self) {
    AUTO_TRANSCRIPT transcript stray = transcript_init();
    for (int64_t patience_ms = 250; patience_ms <= MAX_SETTLE_MS; patience_ms *= 2) {
        CUBBY_AUTO_BUFFER cubby_buffer report = cubby_buffer_init(MAX_REPORT_BYTES);
        cubby_wait wait = cubby_wait_for(MAX_SETTLE_MS);
        fd_write_all(self->shell->channels[0], cubby_text_of("\n"), wait, "the shell", NULL);
        if (command_send(self, cubby_text_of(":"), wait, NULL) < 0 ||
            console_await(self->shell, &stray, &report, cubby_wait_for(patience_ms), NULL) == 0) {
            return;
        }
    }
}

static void interrupt(call *self, const char *status) {
    /* A job that outlives SIGINT, or handles it, would let the rest of the command go on. */
    session_signal(self->shell, SIGUSR2, SESSION_PROGRAM);
    bool killed = console_interrupt(self->shell, self->output, self->report);
    if (self->report->size > 0) {
        settle(self);
    }
    self->status = status;
    self->exit_code = 128 + (killed ? SIGKILL : SIGINT);
    if (killed) {
        session_notice(self->shell, "The command ignored SIGINT and was killed.");
    }
}

/* Deals with a call that comes while a command runs. Gives 1 if there is nothing to wait for. */
static int follow_up(call *self, cubby_text text, cubby_wait wait, cubby_error *error) {
    bool stop = cubby_text_equals(cubby_text_trim(text), "ctrl+c");
    if (console_await(self->shell, self->output, self->report, cubby_wait_for(0), NULL) == 0) {
        if (text.size > 0 && !stop) {
            session_notice(self->shell, "The earlier command had ended, and this is its result. "
                                        "The new text was not run: send it again if it should be.");
        }
        return 1;
    }
    if (stop) {
        interrupt(self, "interrupted");
        return 1;
    }
    return text.size == 0 ? 0 : input_send(self, text, wait, error);
}

static int await_end(call *self, const cubby_value *arguments, bool blocking, cubby_wait wait,
                     cubby_error *error) {
    int64_t seconds = cubby_get_int(arguments, blocking ? "timeout_sec" : "wait_sec", 0);
    int result = console_await(self->shell, self->output, self->report,
                               cubby_wait_within(wait, seconds * 1000), error);
    if (result == CUBBY_TIMED_OUT && !blocking) {
        self->status = "running";
        self->exit_code = -1;
        session_notice(self->shell, "It is still running. Send an empty command to see more, text "
                                    "for its input, or ctrl+c to stop it.");
        return 0;
    }
    if (result < 0) {
        console_note_timeout(self->shell, seconds, wait);
        interrupt(self, "timed_out");
    }
    return result == CUBBY_TIMED_OUT ? 0 : result;
}

static cubby_value *result_of(call *self, bool keep_prompt) {
    char *rest = NULL;
    long reported = strtol(cubby_buffer_text(self->report).data, &rest, 10);
    long left = strtol(rest, &rest, 10);
    session_set_directory(self->shell, cubby_text_of(rest + (*rest == ' ')));
    if (left > 0) {
        session_notice(self->shell, "The %ld command%s after it did not run.", left,
                       left == 1 ? "" : "s");
    }
    process_status status = process_inspect(self->shell->process);
    if (status.end != PROCESS_RUNNING) {
        self->status = "ended";
        reported = status.end == PROCESS_EXITED ? status.exit_code : 128 + SIGKILL;
    }
    int64_t exit_code = self->exit_code != 0 ? self->exit_code : reported;
    cubby_value *directory = shell_directory(self->box);
    cubby_buffer content = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    bool truncated = console_write(self->shell, self->output, &content);
    if (keep_prompt && !self->shell->running) {
        bool open_line = content.size > 0 && content.data[content.size - 1] != '\n';
        cubby_buffer_printf(&content, "%s%s$ ", open_line ? "\n" : "",
                            cubby_as_text(directory).data);
    }
    cubby_value *notice = session_finish(self->shell, &shell_kind);
    const char *limit = self->shell->limit;
    /* As the engine has it for a command. */
    exit_code = exit_code == 0 && cubby_text_equals(cubby_text_of(limit), "memory") ? 128 + SIGKILL
                                                                                    : exit_code;
    return CUBBY_OBJECT_OF(
        {"ok", cubby_bool((exit_code == 0 || self->shell->running) && !limit)},
        {"status", cubby_string(self->status)}, {"exit_code", cubby_int(exit_code)},
        {"limit", limit ? cubby_string(limit) : NULL}, {"notice", notice}, {"directory", directory},
        {"truncated", cubby_bool(truncated)}, {"content", cubby_string_take(&content)});
}

static int run_shell(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                     cubby_error *error) {
    cubby_text command = cubby_get_text(arguments, "command");
    if (cubby_text_has_nul(command) || command.size > CONSOLE_MAX_REQUEST_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "a command holds no NUL, and 1 MiB at most");
    }
    AUTO_SESSION session *shell = NULL;
    CUBBY_TRY(session_enter(box, &shell_kind, command, wait, &shell, error));
    AUTO_TRANSCRIPT transcript output = console_transcript(box);
    CUBBY_AUTO_BUFFER cubby_buffer report = cubby_buffer_init(MAX_REPORT_BYTES);
    call self = {box, shell, &output, &report, "completed", 0};
    bool blocking = cubby_get_bool(arguments, "blocking", !shell->running);
    bool idle =
        cubby_text_trim(command).size == 0 || cubby_text_equals(cubby_text_trim(command), "ctrl+c");
    if (idle && !shell->running) {
        session_notice(shell, "No command is running.");
    }
    int over = shell->running
                   ? follow_up(&self, command, wait, error)
                   : command_send(&self, idle ? cubby_text_of(":") : command, wait, error);
    CUBBY_TRY(over == 0 ? await_end(&self, arguments, blocking, wait, error) : over);
    *result = result_of(&self, cubby_get_bool(arguments, "keep_prompt", false));
    return 0;
}

const tool shell_tool = {
    .name = "shell",
    .description =
        "Run commands in this box's lasting bash, on a terminal. The directory, variables and "
        "background jobs stay between calls. Commands on separate lines run in turn until one "
        "fails. For a long or interactive command, set blocking to false; while it runs, an empty "
        "command shows more output, ctrl+c stops it, ctrl+d ends its input, and other text is "
        "typed into it.",
    .parameters =
        (const field[]){
            {"command", FIELD_ANY_STRING | FIELD_REQUIRED,
             "The commands, or input for the one that is running."},
            {"timeout_sec", FIELD_INT, "Seconds until a blocking command is interrupted.",
             .default_number = 120, .minimum = 1, .maximum = 86400},
            {"blocking", FIELD_BOOL,
             "Wait for the end. True for a new command, false for one that is running."},
            {"wait_sec", FIELD_INT, "Seconds to wait when not blocking. The command runs on.",
             .default_number = 5, .minimum = 0, .maximum = 3600},
            {"keep_prompt", FIELD_BOOL, "End the output with a prompt that names the directory."},
            {0},
        },
    .changes = true,
    .session = &shell_kind,
    .program = "bash",
    .run = run_shell,
};
