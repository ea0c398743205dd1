/* An episode that ended in an error is counted apart, and not in the means. */
#include "tools/harness/env/scores.h"

#include "system/terminal_text.h"

#include <stdio.h>
#include <string.h>

static bool ended(const score_row *row, const char *how) {
    return cubby_text_equals(cubby_get_text(row->state, "ending"), how);
}

static double score_of(const score_row *row) {
    return cubby_as_float(cubby_get(row->state, "score"), 0);
}

static int widest(int width, const char *text) {
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

static size_t summary_print(const score_row *rows, size_t count, size_t stride, int width) {
    size_t played = 0, solved = 0, errors = 0;
    double score = 0, steps = 0;
    for (size_t i = 0; i < count; i += stride) {
        if (ended(&rows[i], "error")) {
            errors++;
        } else if (rows[i].state) {
            played++;
            solved += ended(&rows[i], "solved");
            score += score_of(&rows[i]);
            steps += (double)cubby_get_int(rows[i].state, "step_count", 0);
        }
    }
    double divisor = played > 0 ? (double)played : 1;
    printf("%-*s  %6zu  %6zu  %10.2f  %10.1f  %6zu\n", width, rows->model, played, solved,
           score / divisor, steps / divisor, errors);
    return errors;
}

size_t scores_print(const score_row *rows, size_t count, size_t model_count) {
    int model_width = widest(0, "model"), task_width = widest(0, "task");
    for (size_t i = 0; i < count; i++) {
        model_width = widest(model_width, rows[i].model);
        task_width = widest(task_width, rows[i].task);
    }
    printf("%-*s  %-*s  %6s  score  steps  ending\n", model_width, "model", task_width, "task",
           "seed");
    for (const score_row *row = rows; row < rows + count && row->state; row++) {
        CUBBY_AUTO_BUFFER cubby_buffer cause = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        terminal_text_append(&cause, cubby_get_text(row->state, "error"), false);
        printf("%-*s  %-*s  %6lld  %5.2f  %5lld  %s%s%s\n", model_width, row->model, task_width,
               row->task, (long long)row->seed, score_of(row),
               (long long)cubby_get_int(row->state, "step_count", 0),
               cubby_get_text(row->state, "ending").data, cause.size > 0 ? ": " : "",
               cubby_buffer_text(&cause).data);
    }
    printf("\n%-*s  played  solved  mean score  mean steps  errors\n", model_width, "model");
    size_t errors = 0;
    for (size_t i = 0; i < model_count; i++) {
        errors += summary_print(rows + i, count - i, model_count, model_width);
    }
    fflush(stdout);
    return errors;
}
