/* The `exec` tool. */
#include "box/engine/process.h"
#include "box/tools/table.h"

/* Two streams of this much fit the agent's default limit on a result. */
#define HEAD_CHARS ((size_t)3600)
#define TAIL_CHARS ((size_t)2400)
#define HEAD_BYTES (4 * HEAD_CHARS + 4)
#define TAIL_BYTES (4 * TAIL_CHARS + 4)
#define KILL_WAIT_MS 2000

/* A stream's start and end, cut between characters, with a count of what lay between them. */
static cubby_value *collect(process *process, process_stream stream, bool *truncated) {
    CUBBY_AUTO_BUFFER cubby_buffer kept = cubby_buffer_init(HEAD_BYTES + TAIL_BYTES);
    uint64_t offset = 0;
    process_read(process, stream, &offset, HEAD_BYTES, &kept);
    process_read(process, stream, &offset, TAIL_BYTES, &kept);

    /* Each end has bytes to spare, so neither reaches the seam where the engine dropped some. */
    cubby_text head = cubby_text_head_chars(cubby_buffer_text(&kept), HEAD_CHARS);
    cubby_text tail = {head.data + head.size, kept.size - head.size};
    size_t chars = cubby_text_count_chars(tail);
    size_t extra = cubby_text_head_chars(tail, chars > TAIL_CHARS ? chars - TAIL_CHARS : 0).size;
    tail = (cubby_text){tail.data + extra, tail.size - extra};
    uint64_t dropped = offset - head.size - tail.size;

    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * (HEAD_BYTES + TAIL_BYTES));
    cubby_buffer_append_utf8(&text, head);
    if (dropped > 0) {
        cubby_buffer_printf(&text, "\n... [%llu bytes dropped] ...\n", (unsigned long long)dropped);
    }
    cubby_buffer_append_utf8(&text, tail);
    *truncated = dropped > 0;
    return cubby_string_take(&text);
}

static cubby_value *notice_of(const process_status *status, const char *late, bool truncated) {
    const char *cut = truncated ? "Long output was cut: send it to a file to read all of it." : "";
    const char *parts[] = {late, status->notice, cut};
    CUBBY_AUTO_BUFFER cubby_buffer notice = cubby_buffer_init(1024);
    for (size_t i = 0; i < CUBBY_COUNT(parts); i++) {
        cubby_buffer_printf(&notice, "%s%s", notice.size && *parts[i] ? " " : "", parts[i]);
    }
    return notice.size ? cubby_string_take(&notice) : NULL;
}

/* `late` says why it was stopped for time, or is empty. */
static cubby_value *result_of(process *process, int64_t timeout_sec, const char *late) {
    process_status status = process_inspect(process);
    bool cut[2];
    cubby_value *out = collect(process, PROCESS_STDOUT, &cut[0]);
    cubby_value *err = collect(process, PROCESS_STDERR, &cut[1]);
    cubby_text shown = cubby_as_text(cubby_as_text(out).size ? out : err);
    cubby_value *preview = cubby_string_text(cubby_text_head_chars(shown, TOOL_PREVIEW_CHARS));
    return CUBBY_OBJECT_OF(
        {"ok", cubby_bool(!*late && status.end == PROCESS_EXITED && status.exit_code == 0)},
        {"status", cubby_string(*late ? "timed_out" : "completed")},
        {"exit_code", *late ? cubby_null() : cubby_int(status.exit_code)},
        {"limit", status.limit ? cubby_string(status.limit) : NULL},
        {"notice", notice_of(&status, late, cut[0] || cut[1])},
        {"duration_ms", cubby_int(status.duration_ms)}, {"timeout_sec", cubby_int(timeout_sec)},
        {"stdout", out}, {"stderr", err}, {"stdout_truncated", cubby_bool(cut[0])},
        {"stderr_truncated", cubby_bool(cut[1])}, {"truncated", cubby_bool(cut[0] || cut[1])},
        {"preview", preview});
}

static int run_exec(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
                    cubby_error *error) {
    int64_t timeout_sec = cubby_get_int(arguments, "timeout_sec", 0);
    process_spec spec = {.script = cubby_get_text(arguments, "command"),
                         .workdir = cubby_get_string(arguments, "workdir", NULL),
                         .make_workdir = true,
                         .env = cubby_get(arguments, "env"),
                         .timeout_ms = timeout_sec * 1000,
                         .head_bytes = HEAD_BYTES,
                         .tail_bytes = TAIL_BYTES};
    AUTO_PROCESS process *process = NULL;
    cubby_error trouble;
    int started = process_start(box, &spec, wait, &process, &trouble);
    if (started < 0) {
        /* To callers, CUBBY_NOT_FOUND means that there is no such tool. */
        return cubby_fail(error, started == CUBBY_NOT_FOUND ? CUBBY_INVALID : started, "%s",
                          trouble.message);
    }
    int waited = process_wait(process, wait, error);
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
    CUBBY_AUTO_BUFFER cubby_buffer late = cubby_buffer_init(256);
    if (status.end == PROCESS_TIMED_OUT) {
        cubby_buffer_printf(&late, "The command timed out after %lld s, and was killed.",
                            (long long)timeout_sec);
    } else if (waited < 0) {
        cubby_buffer_printf(&late,
                            "The command timed out after %.1f s, at its caller's deadline, and "
                            "was killed.",
                            (double)status.duration_ms / 1000);
    }
    *result = result_of(process, timeout_sec, cubby_buffer_text(&late).data);
    return 0;
}

const tool exec_tool = {
    .name = "exec",
    .description =
        "Run a /bin/sh command in this chat's Linux box, and get its output and exit code. Files "
        "in /workspace last between calls; the shell's state does not. Standard input is empty. "
        "Long output is cut in the middle. A job started with & keeps running for a while, and "
        "its later output is dropped unless it goes to a file.",
    .parameters =
        (const tool_parameter[]){
            {"command", CUBBY_STRING, "The shell text to run.", .required = true},
            {"workdir", CUBBY_STRING, "Where to run it. Made if it is missing.",
             .default_string = "/workspace"},
            {"timeout_sec", CUBBY_INT, "Seconds until it is killed, with all that it started.",
             .default_number = 30, .minimum = 1, .maximum = 120},
            {"env", CUBBY_OBJECT, "Environment variables for this command only."},
            {"description", CUBBY_STRING, "A few words on its purpose, for people.",
             .any_text = true},
            {0},
        },
    .changes = true,
    .run = run_exec,
};
