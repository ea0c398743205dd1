/* A BoxSpec as a process of the engine's, and its end as LangBot's result. */
#include "box/doors/langbot/command.h"

#include "box/doors/langbot/chats.h"
#include "box/doors/langbot/purpose.h"
#include "box/toolset/common/screen.h"

#include <sys/param.h>

/* As JSON, both streams fit one message, and stdout fits a 10 MiB file in base64. */
enum {
    MAX_STDOUT_BYTES = 15000000,
    MAX_STDERR_BYTES = 1 << 20,
    MAX_NOTES_BYTES = 8192,
    START_TIMEOUT_MS = 60000,
};

/* All the text in which a process can be given a path. */
static cubby_value *words_of(const process_spec *spec) {
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&words, "%s\n", cubby_text_of(spec->workdir).data);
    cubby_buffer_append_text(&words, spec->script);
    for (const char *const *word = spec->argv; word && *word; word++) {
        cubby_buffer_printf(&words, "\n%s", *word);
    }
    for (size_t i = 0; i < cubby_count(spec->env); i++) {
        cubby_buffer_printf(&words, "\n%s", cubby_as_string(cubby_at(spec->env, i), ""));
    }
    return cubby_string_take(&words);
}

int command_start(lease *one, process_spec spec, const cubby_value *extra_mounts,
                  cubby_buffer *notes, cubby_wait wait, process **started, cubby_error *error) {
    wait = cubby_wait_within(wait, START_TIMEOUT_MS);
    CUBBY_AUTO_BUFFER cubby_buffer unwanted = cubby_buffer_init(MAX_NOTES_BYTES);
    AUTO_MOUNT_LIST mount_list extra = {0};
    CUBBY_TRY(workspace_open_mounts(one->workspace, one->box, extra_mounts, &extra, wait, error));
    CUBBY_AUTO_VALUE cubby_value *words = words_of(&spec);
    CUBBY_TRY(workspace_prepare(one->workspace, one->box, cubby_as_text(words),
                                notes ? notes : &unwanted, wait, error));
    spec.mounts = extra.mounts;
    spec.mount_count = extra.count;
    spec.make_workdir = true;
    AUTO_PROCESS process *running = NULL;
    CUBBY_TRY(process_start(one->box, &spec, wait, &running, error));
    if (lease_check(one, error) < 0) {
        process_kill(running);
        return error->code;
    }
    *started = CUBBY_MOVE(running);
    return 0;
}

static void keep_last_frames(cubby_buffer *text) {
    screen view = screen_init();
    CUBBY_AUTO_BUFFER cubby_buffer raw = *text;
    *text = cubby_buffer_init(raw.max_bytes);
    for (size_t at = 0; at < raw.size; at += SCREEN_REACH_BYTES) {
        size_t size = MIN(raw.size - at, SCREEN_REACH_BYTES);
        screen_add(&view, (cubby_text){raw.data + at, size});
        cubby_text settled = screen_settled(&view, at + size == raw.size);
        cubby_buffer_append_text(text, settled);
        screen_drop(&view, settled.size);
    }
    cubby_buffer_clear(&view.text);
}

/* The agent marks a model's command, whose output LangBot is about to cut. */
static cubby_value *output_of(process *ended, const cubby_value *spec, process_stream stream,
                              size_t max_bytes) {
    CUBBY_AUTO_BUFFER cubby_buffer kept = cubby_buffer_init(max_bytes);
    uint64_t offset = 0;
    process_read(ended, stream, &offset, max_bytes, &kept);
    uint64_t unread = process_inspect(ended).written[stream] - kept.size;
    if (cubby_get_path(spec, "env.CUBBY_SCREEN")) {
        keep_last_frames(&kept);
    }
    return wire_output(cubby_buffer_text(&kept), kept.size + unread, max_bytes);
}

/* Whether the command is one that LangBot or the agent runs for itself, so that no model sees its
 * stderr: a file tool's script, an export's, or one that is marked. */
static bool is_unseen(const cubby_value *spec) {
    cubby_text command = cubby_get_text(spec, "cmd");
    return cubby_get_path(spec, "env.CUBBY_UNSEEN") ||
           cubby_text_starts_with(command, "PYTHON_BIN=$(command -v python3 || true); ") ||
           cubby_text_starts_with(command, "python3 - <<'LBPY'\n");
}

/* LangBot parses the last line that its own scripts write, so there the notes come first. */
static cubby_value *errors_with_notes(process *ended, const cubby_value *spec, cubby_text notes) {
    bool notes_first = is_unseen(spec);
    CUBBY_AUTO_VALUE cubby_value *errors = output_of(ended, spec, PROCESS_STDERR, MAX_STDERR_BYTES);
    cubby_text first = notes_first ? cubby_text_trim(notes) : cubby_as_text(errors);
    cubby_text last = notes_first ? cubby_as_text(errors) : cubby_text_trim(notes);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&text, first);
    cubby_buffer_append_string(&text, first.size > 0 && last.size > 0 ? "\n" : "");
    cubby_buffer_append_text(&text, last);
    return cubby_string_take(&text);
}

static int run_to_end(lease *one, const cubby_value *spec, cubby_buffer *notes, cubby_wait wait,
                      process **ended, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *purpose = chat_is_named(one->box) ? purpose_of(spec) : NULL;
    process_spec asked = {
        .label = cubby_get_string(purpose, "command", NULL),
        .purpose = cubby_get_string(purpose, "purpose", NULL),
        .script = cubby_get_text(spec, "cmd"),
        .prefer_bash = true,
        .unseen = is_unseen(spec),
        .workdir = cubby_get_string(spec, "workdir", NULL),
        .env = cubby_get(spec, "env"),
        .timeout_ms = cubby_get_int(spec, "timeout_sec", 0) * 1000,
        .head_bytes = MAX_STDOUT_BYTES,
        .tail_bytes = 1,
    };
    CUBBY_TRY(
        command_start(one, asked, cubby_get(spec, "extra_mounts"), notes, wait, ended, error));
    if (process_wait(*ended, wait, error) < 0) {
        process_kill(*ended);
        return error->code;
    }
    return 0;
}

int command_run(lease *one, const cubby_value *spec, cubby_wait wait, cubby_value **result,
                cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer notes = cubby_buffer_init(MAX_NOTES_BYTES);
    AUTO_PROCESS process *ended = NULL;
    CUBBY_TRY(lease_begin_command(one, wait, error));
    int outcome = run_to_end(one, spec, &notes, wait, &ended, error);
    lease_end_command(one);
    CUBBY_TRY(outcome);

    process_status status = process_inspect(ended);
    if (status.end == PROCESS_LOST) {
        CUBBY_TRY(lease_check(one, error));
        return cubby_fail(error, CUBBY_DISCONNECTED,
                          "the command was cut short, and its box's processes are lost; the files "
                          "in /workspace are kept: %s",
                          status.notice);
    }
    if (status.notice[0]) {
        cubby_buffer_printf(&notes, "\ncubby: %s", status.notice);
    }
    bool timed_out = status.end == PROCESS_TIMED_OUT;
    if (timed_out) {
        cubby_buffer_printf(&notes, "\ncubby: the command timed out after %lld seconds",
                            (long long)cubby_get_int(spec, "timeout_sec", 0));
    }
    cubby_value *errors = errors_with_notes(ended, spec, cubby_buffer_text(&notes));
    *result = CUBBY_OBJECT_OF({"session_id", cubby_string(one->id)},
                              {"backend_name", cubby_string(WIRE_BACKEND)},
                              {"status", cubby_string(timed_out ? "timed_out" : "completed")},
                              {"exit_code", timed_out ? cubby_null() : cubby_int(status.exit_code)},
                              {"stdout", output_of(ended, spec, PROCESS_STDOUT, MAX_STDOUT_BYTES)},
                              {"stderr", errors}, {"duration_ms", cubby_int(status.duration_ms)});
    return 0;
}
