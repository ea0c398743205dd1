/* Reads commands, and shows what each printed and earned. */
#include "tools/harness/env/play.h"

#include "system/signals.h"
#include "system/terminal_text.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

static void show(FILE *stream, cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer safe = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    terminal_text_append(&safe, text, true);
    bool open_line = text.size > 0 && !cubby_text_ends_with(text, "\n");
    fprintf(stream, "%s%s", cubby_buffer_text(&safe).data, open_line ? "\n" : "");
    fflush(stream);
}

/* `earlier` is the outcome before, or NULL. */
static void outcome_show(const cubby_value *outcome, const cubby_value *earlier) {
    const cubby_value *seen = cubby_get(outcome, "observation");
    show(stdout, cubby_get_text(seen, "stdout"));
    show(stderr, cubby_get_text(seen, "stderr"));
    if (cubby_get_int(seen, "exit_code", 0) != 0) {
        printf("[exit status %lld]\n", (long long)cubby_get_int(seen, "exit_code", 0));
    }
    show(stderr, cubby_get_text(seen, "grader_error"));
    double reward = cubby_as_float(cubby_get(outcome, "reward"), 0);
    const cubby_value *feedback = cubby_get(seen, "grader_feedback");
    if (reward != 0 ||
        !cubby_value_equals(feedback, cubby_get_path(earlier, "observation.grader_feedback"))) {
        printf("\nScore %.2f (%+.2f)\n", cubby_as_float(cubby_get(seen, "grader_score"), 0),
               reward);
        show(stdout, cubby_as_text(feedback));
    }
}

static void prompt_show(const cubby_value *outcome) {
    CUBBY_AUTO_BUFFER cubby_buffer place = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    terminal_text_append(&place, cubby_as_text(cubby_get_path(outcome, "observation.current_dir")),
                         false);
    const cubby_value *metadata = cubby_get(outcome, "metadata");
    fprintf(stderr, "[%lld/%lld] %s$ ", (long long)cubby_get_int(metadata, "step", 0) + 1,
            (long long)cubby_get_int(metadata, "max_steps", 0), cubby_buffer_text(&place).data);
}

/* Gives NULL at the end of input. Unlike stdio, it wakes at a signal. */
static int line_read(cubby_buffer *unread, cubby_wait wait, cubby_value **line,
                     cubby_error *error) {
    size_t searched = 0;
    const char *end;
    while (
        !(end = memchr(cubby_buffer_text(unread).data + searched, '\n', unread->size - searched))) {
        searched = unread->size;
        char piece[4096];
        CUBBY_TRY(cubby_wait_fd(wait, STDIN_FILENO, POLLIN, "the episode", error));
        ssize_t count = read(STDIN_FILENO, piece, sizeof piece);
        if (count <= 0 && unread->size == 0) {
            return 0;
        }
        cubby_buffer_append(unread, count > 0 ? piece : "\n", count > 0 ? (size_t)count : 1);
        CUBBY_TRY(cubby_buffer_check(unread, "a line of input", error));
    }
    size_t size = (size_t)(end - unread->data);
    *line =
        cubby_string_text(cubby_text_trim(cubby_text_skip_bom((cubby_text){unread->data, size})));
    cubby_buffer_consume(unread, size + 1);
    return 0;
}

/* At a terminal, Ctrl-C ends the command and not the episode. An empty step then stands for it, and
 * brings its stderr and the score for what it changed. */
static int line_play(trial_engine *boxes, episode *episode, cubby_text line, cubby_value **outcome,
                     cubby_error *error) {
    cubby_wait wait = {CUBBY_NEVER, cubby_cancel_new(boxes->wait.cancel)};
    if (!wait.cancel) {
        return cubby_fail_memory(error);
    }
    interrupt_divert(isatty(STDIN_FILENO) ? wait.cancel : NULL);
    int result = episode_step(episode, line, 0, wait, outcome, error);
    interrupt_divert(NULL);
    cubby_cancel_free(wait.cancel);
    CUBBY_TRY(cubby_wait_check(boxes->wait, "the command", error));
    if (result != CUBBY_CANCELLED) {
        return result;
    }
    show(stdout, cubby_text_of("\n[interrupted; its stdout is dropped]"));
    return episode_step(episode, cubby_text_of(""), 0, boxes->wait, outcome, error);
}

int env_play(trial_engine *boxes, const episode_request *request, cubby_error *error) {
    AUTO_EPISODE episode *episode = NULL;
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    CUBBY_TRY(episode_start(&boxes->pool, request, boxes->wait, &episode, &outcome, error));
    outcome_show(outcome, NULL);
    CUBBY_AUTO_BUFFER cubby_buffer unread = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    while (!cubby_get_bool(outcome, "done", false)) {
        if (isatty(STDIN_FILENO)) {
            prompt_show(outcome);
        }
        CUBBY_AUTO_VALUE cubby_value *line = NULL;
        CUBBY_TRY(line_read(&unread, boxes->wait, &line, error));
        if (!line) {
            break;
        }
        if (cubby_as_text(line).size > 0) {
            CUBBY_AUTO_VALUE cubby_value *earlier = CUBBY_MOVE(outcome);
            CUBBY_TRY(line_play(boxes, episode, cubby_as_text(line), &outcome, error));
            outcome_show(outcome, earlier);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *state = episode_state(episode);
    printf("\n%s, seed %lld: %s, score %.2f, steps %lld\n", cubby_get_text(state, "task").data,
           (long long)cubby_get_int(state, "seed", 0),
           cubby_get_string(state, "ending", "unfinished"),
           cubby_as_float(cubby_get(state, "score"), 0),
           (long long)cubby_get_int(state, "step_count", 0));
    return 0;
}
