/* The `exec` tool. */
#include "box/toolset/workbench/exec.h"
#include "box/engine/process.h"
#include "box/toolset/common/progress.h"
#include "box/toolset/common/transcript.h"

/* Two streams of this much fit the agent's default limit on a result. */
#define HEAD_CHARS ((size_t)3600)
#define TAIL_CHARS ((size_t)2400)
#define PIECE_BYTES ((size_t)64 << 10)
#define QUEUE_BYTES ((size_t)256 << 10)
#define KILL_WAIT_MS 2000
#define PROGRESS_EVERY_MS 250

typedef struct streams {
    transcript texts[2];
    uint64_t offsets[2];
} streams;

static void streams_clear(streams *self) {
    transcript_clear(&self->texts[PROCESS_STDOUT]);
    transcript_clear(&self->texts[PROCESS_STDERR]);
}

/* Takes what has been written so far. Gives true if the process had ended. */
static bool collect(process *process, streams *self) {
    process_status status = process_inspect(process);
    CUBBY_AUTO_BUFFER cubby_buffer piece = cubby_buffer_init(PIECE_BYTES);
    for (process_stream i = 0; i < 2; i++) {
        while (self->offsets[i] < status.written[i]) {
            cubby_buffer_truncate(&piece, 0);
            transcript_skip(&self->texts[i],
                            process_read(process, i, &self->offsets[i], PIECE_BYTES, &piece));
            transcript_add(&self->texts[i], cubby_buffer_text(&piece));
            progress_add(cubby_buffer_text(&piece));
            process_acknowledge(process, i, self->offsets[i]);
        }
    }
    return status.end != PROCESS_RUNNING;
}

/* Short output is taken once, at the end, unless somebody may ask for it meanwhile. */
static int follow(process *process, streams *self, cubby_wait wait, cubby_error *error) {
    do {
        uint64_t enough[] = {self->offsets[0] + PIECE_BYTES, self->offsets[1] + PIECE_BYTES};
        cubby_wait next = progress_is_kept() ? cubby_wait_within(wait, PROGRESS_EVERY_MS) : wait;
        int polled = process_poll(process, enough, next, error);
        CUBBY_TRY(polled == CUBBY_TIMED_OUT ? 0 : polled);
    } while (!collect(process, self) && cubby_wait_check(wait, "the process", NULL) == 0);
    return process_wait(process, wait, error);
}

static cubby_value *text_of(transcript *text, const char *name, bool *cut, cubby_buffer *notice) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    text->keeps_cr = true;
    *cut = transcript_write(text, &out);
    if (*cut) {
        overflow_finish(&text->whole, name, notice);
    }
    return cubby_string_take(&out);
}

/* `notice` says why it was stopped for time, or is empty. */
static cubby_value *result_of(const process_status *status, streams *streams, int64_t timeout_sec,
                              cubby_buffer *notice) {
    bool late = notice->size > 0;
    if (*status->notice) {
        bool has_stop = cubby_text_ends_with(cubby_text_of(status->notice), ".");
        bool goes_on = status->written[0] + status->written[1] > HEAD_CHARS + TAIL_CHARS;
        cubby_buffer_printf(notice, "%s%s%s", late ? " " : "", status->notice,
                            goes_on && !has_stop ? "." : "");
    }
    bool cut[2];
    cubby_value *out = text_of(&streams->texts[PROCESS_STDOUT], "stdout", &cut[0], notice);
    cubby_value *err = text_of(&streams->texts[PROCESS_STDERR], "stderr", &cut[1], notice);
    cubby_text shown = cubby_as_text(cubby_as_text(out).size ? out : err);
    cubby_value *preview = cubby_string_text(cubby_text_head_chars(shown, TOOL_PREVIEW_CHARS));
    return CUBBY_OBJECT_OF({"ok", cubby_bool(!late && status->end == PROCESS_EXITED &&
                                             status->exit_code == 0 && !tool_lost_work(status))},
                           {"status", cubby_string(late ? "timed_out" : "completed")},
                           {"exit_code", late ? cubby_null() : cubby_int(status->exit_code)},
                           {"limit", status->limit ? cubby_string(status->limit) : NULL},
                           {"notice", notice->size > 0 ? cubby_string_take(notice) : NULL},
                           {"duration_ms", cubby_int(status->duration_ms)},
                           {"timeout_sec", cubby_int(timeout_sec)}, {"stdout", out},
                           {"stderr", err}, {"stdout_truncated", cubby_bool(cut[0])},
                           {"stderr_truncated", cubby_bool(cut[1])},
                           {"truncated", cubby_bool(cut[0] || cut[1])}, {"preview", preview});
}

static int run_exec(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    int64_t timeout_sec = cubby_get_int(arguments, "timeout_sec", 0);
    process_spec spec = {.script = cubby_get_text(arguments, "command"),
                         .prefer_bash = true,
                         .workdir = cubby_get_string(arguments, "workdir", NULL),
                         .make_workdir = true,
                         .env = cubby_get(arguments, "env"),
                         .timeout_ms = timeout_sec * 1000,
                         .tail_bytes = QUEUE_BYTES,
                         .lossless = true,
                         .unseen = cubby_get_path(arguments, "env.CUBBY_UNSEEN") != NULL};
    AUTO_PROCESS process *process = NULL;
    cubby_error trouble;
    int started = process_start(box, &spec, wait, &process, &trouble);
    if (started < 0) {
        /* To callers, CUBBY_NOT_FOUND means that there is no such tool. */
        return cubby_fail(error, started == CUBBY_NOT_FOUND ? CUBBY_INVALID : started, "%s",
                          trouble.message);
    }
    CUBBY_CLEANUP(streams_clear)
    streams streams = {{transcript_init_in(box, HEAD_CHARS, TAIL_CHARS),
                        transcript_init_in(box, HEAD_CHARS, TAIL_CHARS)}};
    streams.texts[PROCESS_STDOUT].raw = spec.unseen;
    int waited = follow(process, &streams, wait, error);
    if (waited < 0) {
        process_kill(process);
        (void)process_wait(process, cubby_wait_for(KILL_WAIT_MS), NULL);
        if (waited != CUBBY_TIMED_OUT) {
            return waited;
        }
    }
    process_status status = process_inspect(process);
    if (status.end == PROCESS_LOST) {
        return cubby_fail(
            error, CUBBY_UNAVAILABLE,
            "the box stopped while the command ran (%s). Its processes and /tmp are "
            "lost; the files in /workspace are kept, and the next call starts it again",
            status.notice);
    }
    collect(process, &streams);
    CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(8192);
    if (status.end == PROCESS_TIMED_OUT) {
        cubby_buffer_printf(&notice, "The command timed out after %lld s, and was killed.",
                            (long long)timeout_sec);
    } else if (waited < 0) {
        cubby_buffer_printf(&notice,
                            "The command timed out after %.1f s, at its caller's deadline, and "
                            "was killed.",
                            (double)status.duration_ms / 1000);
    }
    *result = result_of(&status, &streams, timeout_sec, &notice);
    return 0;
}

const tool exec_tool = {
    .name = "exec",
    .description =
        "Run a bash command in this chat's Linux box, and get its output and exit code. Files "
        "in /workspace last between calls; the shell's state does not. Standard input is empty. "
        "Long output is cut in the middle and saved to a file. A job started with & keeps running "
        "for a while, and "
        "its later output is dropped unless it goes to a file.",
    .parameters =
        (const field[]){
            {"command", FIELD_TEXT | FIELD_REQUIRED, "The shell text to run."},
            {"workdir", FIELD_TEXT, "Where to run it. Made if it is missing.",
             .default_string = "/workspace"},
            {"timeout_sec", FIELD_INT, "Seconds until it is killed, with all that it started.",
             .default_number = 30, .minimum = 1, .maximum = 86400},
            {"env", FIELD_OBJECT, "Environment variables for this command only.",
             FIELD_EACH(FIELD_STRING)},
            {"description", FIELD_ANY_STRING, "A few words on its purpose, for people."},
            {0},
        },
    .changes = true,
    .run = run_exec,
};
