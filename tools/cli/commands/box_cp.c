/* `cubby box cp`: its arguments, its progress bar, and a clean end at Ctrl-C. */
#include "tools/cli/commands/box.h"

#include "box/api/copy.h"
#include "box/engine/engine.h"
#include "system/signals.h"
#include "system/terminal_text.h"

#include <cubby/log.h>
#include <stdio.h>
#include <string.h>

#define QUIET_MS 500
#define REDRAW_MS 100
#define BAR_WIDTH 24

static const flag cp_flags[] = {
    {"zip", FLAG_SWITCH, offsetof(copy_job, zip), NULL,
     "Unpack the zip SOURCE in the folder PATH, or make the zip DESTINATION of PATH"},
    {"zip-encoding", FLAG_STRING, offsetof(copy_job, encoding), "NAME",
     "Of a zip's names that are not UTF-8"},
    {NULL},
};

typedef struct bar {
    int64_t next_ms;
    bool shown;
} bar;

static int bar_draw(void *user, const char *stage, int64_t done, int64_t total,
                    cubby_error *error) {
    (void)error;
    bar *self = user;
    if (cubby_now_ms() < self->next_ms) {
        return 0;
    }
    *self = (bar){cubby_now_ms() + REDRAW_MS, true};
    fprintf(stderr, "\r%-10.*s", (int)strspn(stage, "abcdefghijklmnopqrstuvwxyz"), stage);
    if (total > 0 && done >= 0 && done <= total) {
        double part = (double)done / (double)total;
        fprintf(stderr, "[%-*.*s] %3d%% of %.1f MiB\033[K", BAR_WIDTH, (int)(part * BAR_WIDTH),
                "########################", (int)(part * 100), (double)total / (1 << 20));
    } else {
        fprintf(stderr, "%.1f MiB\033[K", (double)done / (1 << 20));
    }
    return 0;
}

static void warn_of_skipped(const cubby_value *summary) {
    const cubby_value *paths = cubby_get(summary, "skipped");
    for (size_t i = 0; i < cubby_count(paths); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init((size_t)8 * PATH_MAX);
        terminal_text_append(&path, cubby_as_text(cubby_at(paths, i)), false);
        cubby_log(CUBBY_LOG_WARNING, "skipped %s, which is neither a file nor a folder",
                  cubby_buffer_text(&path).data);
    }
    long long more = cubby_get_int(summary, "skipped_count", 0) - (int64_t)cubby_count(paths);
    if (more > 0) {
        cubby_log(CUBBY_LOG_WARNING, "skipped %lld more", more);
    }
}

static int copy(copy_job job, bool outward) {
    bar progress = {cubby_now_ms() + QUIET_MS};
    job.progress = (copy_progress){isatty(STDERR_FILENO) ? bar_draw : NULL, &progress};
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(SIGNALS_END | SIGNALS_ONCE);
    job.wait = wait;
    CUBBY_AUTO_VALUE cubby_value *summary = NULL;
    cubby_error error;
    int result = (outward ? client_copy_from : client_copy_to)(&job, &summary, &error);
    fputs(progress.shown ? "\r\033[K" : "", stderr);
    warn_of_skipped(summary);
    return result < 0 ? signals_exit_status(command_fail(&error)) : EXIT_DONE;
}

/* The colon in BOX:PATH, or NULL for a path here. A reuse key may hold colons too. */
static char *find_colon(char *word) {
    if (*word == '/' || *word == '.') {
        return NULL;
    }
    char *before_root = strstr(word, ":/");
    return before_root ? before_root : strrchr(word, ':');
}

/* A file's name may hold colons as well, so an earlier one counts if a box has the name before it.
 */
static char *settle_colon(box_command *command, char *word, char *guess) {
    if (guess == strchr(word, ':')) {
        return guess;
    }
    bool create = command->create;
    command->create = false;
    char *colon = guess;
    for (; colon; colon = memrchr(word, ':', (size_t)(colon - word))) {
        cubby_error error;
        *colon = '\0';
        int code = box_command_find(command, word, &error);
        *colon = ':';
        if (code != CUBBY_NOT_FOUND) {
            break;
        }
    }
    command->create = create;
    return colon ? colon : guess;
}

int box_cp_run(int argc, char **argv) {
    copy_job job = {.encoding = COPY_DEFAULT_ENCODING};
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box cp [OPTIONS] BOX:PATH DESTINATION\n"
                     "       cubby box cp [OPTIONS] SOURCE BOX:PATH\n\n"
                     "Copies a file, or a folder with its files. A relative PATH starts at\n"
                     "/workspace, and - is standard input or output.",
                     cp_flags,
                     &job,
                     .min_arguments = 2,
                     .max_arguments = 2,
                     .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    char *source = command.line.arguments[0];
    char *destination = command.line.arguments[1];
    bool outward = find_colon(source);
    char *colon = find_colon(outward ? source : destination);
    if (!colon || (outward && find_colon(destination))) {
        return command_misuse("exactly one of the two must be BOX:PATH; start a path on this "
                              "machine with ./ if it has a colon");
    }
    job.local_path = outward ? destination : source;
    cubby_error error;
    if (!outward && strcmp(source, COPY_STANDARD_STREAM) != 0 && access(source, R_OK) < 0) {
        cubby_fail_errno(&error, "cannot read %s", source);
        return command_fail(&error);
    }
    char *name = outward ? source : destination;
    colon = settle_colon(&command, name, colon);
    *colon = '\0';
    if (box_command_find(&command, name, &error) < 0) {
        return command_fail(&error);
    }
    CUBBY_AUTO_VALUE cubby_value *at_home =
        colon[1] == '~' ? box_path_absolute(NULL, colon + 1) : NULL;
    job.box_path = cubby_as_string(at_home, colon[1] ? colon + 1 : ".");
    job.client = command.client;
    job.box_id = cubby_get_string(command.box, "id", "");
    return copy(job, outward);
}
