/* The verbs of `cubby box` that use a workbench tool, and `act`, which uses any. */
#include "tools/cli/commands/box.h"

#include "sdk/core/file.h"
#include "system/signals.h"
#include "system/terminal_text.h"
#include "tools/cli/commands/box_attach.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_SHOWN_BYTES (4 * CUBBY_MAX_MESSAGE_BYTES)

typedef struct tool_options {
    bool json, no_wait;
    int64_t timeout_ms;
    const char *images, *lines, *old;
} tool_options;

#define AT(member) offsetof(tool_options, member)
#define JSON_FLAG \
    { "json", FLAG_SWITCH, AT(json), NULL, "Print the statuses and the observation, a line each" }
#define TIMEOUT_FLAG \
    { "timeout", FLAG_DURATION, AT(timeout_ms), "TIME", "Then interrupt it; 0 is two minutes" }
#define IMAGES_FLAG \
    { "images", FLAG_STRING, AT(images), "DIR", "Where to save its pictures" }
#define LINES_FLAG \
    { "lines", FLAG_STRING, AT(lines), "FIRST-LAST", "From 1, with the last; FIRST- is to the end" }

typedef struct tool_verb {
    const char *verb, *tool, *usage;
    const char *words[2]; /* The parameters that the arguments after BOX fill. */
    bool piped;           /* Left out, the last of them comes from standard input. */
    size_t min_arguments;
    flag flags[5];
} tool_verb;

static const tool_verb tool_verbs[] = {
    {"run",
     "shell",
     "cubby box run [OPTIONS] BOX [COMMAND]\n\n"
     "Runs COMMAND, or standard input, in the box's lasting shell, and exits with its status.",
     {"command"},
     true,
     1,
     {TIMEOUT_FLAG,
      {"no-wait", FLAG_SWITCH, AT(no_wait), NULL, "Leave it running if it takes over 5 s"},
      JSON_FLAG}},
    {"python",
     "python",
     "cubby box python [OPTIONS] BOX [CODE]\n\n"
     "Runs CODE, or standard input, in the box's lasting Python.",
     {"code"},
     true,
     1,
     {TIMEOUT_FLAG, IMAGES_FLAG, JSON_FLAG}},
    {"browser",
     "browser",
     "cubby box browser [OPTIONS] BOX [ACTIONS]\n\n"
     "Makes the calls in ACTIONS, or on standard input, in the box's browser.",
     {"actions"},
     true,
     1,
     {IMAGES_FLAG, JSON_FLAG}},
    {"files",
     "list_files",
     "cubby box files [OPTIONS] BOX [PATH]\n\nLists a folder in a box.",
     {"path"},
     false,
     1,
     {JSON_FLAG}},
    {"read",
     "read",
     "cubby box read [OPTIONS] BOX PATH\n\nPrints a page of a file's lines.",
     {"path"},
     false,
     2,
     {LINES_FLAG, JSON_FLAG}},
    {"write",
     "write",
     "cubby box write [OPTIONS] BOX PATH [TEXT]\n\n"
     "Puts TEXT, or standard input, in place of a file or of some of its lines.",
     {"path", "content"},
     true,
     2,
     {LINES_FLAG, JSON_FLAG}},
    {"edit",
     "edit",
     "cubby box edit [OPTIONS] BOX PATH [TEXT]\n\n"
     "Puts TEXT, or standard input, in place of --old or --lines, and prints the diff.",
     {"path", "new_string"},
     true,
     2,
     {{"old", FLAG_STRING, AT(old), "TEXT", "What to replace, which must occur once"},
      LINES_FLAG,
      JSON_FLAG}},
    {"undo",
     "undo_edit",
     "cubby box undo [OPTIONS] BOX PATH\n\nTakes back a file's last edit.",
     {"path"},
     false,
     2,
     {JSON_FLAG}},
};

static void print_json(void *user, const cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *wrapped = CUBBY_OBJECT_OF({user, cubby_value_ref(value)});
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MAX_SHOWN_BYTES);
    cubby_json_write(&line, wrapped, NULL);
    puts(cubby_buffer_text(&line).data);
    fflush(stdout);
}

static const status_listener json_listener = {print_json, "status"};

static void print_text(FILE *stream, const char *lead, cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer escaped = cubby_buffer_init(MAX_SHOWN_BYTES);
    if (isatty(fileno(stream))) {
        terminal_text_append(&escaped, text, true);
        text = cubby_buffer_text(&escaped);
    }
    if (text.size > 0) {
        fputs(lead, stream);
        fwrite(text.data, 1, text.size, stream);
        fputs(cubby_text_ends_with(text, "\n") ? "" : "\n", stream);
        fflush(stream);
    }
}

static int save_images(const cubby_value *images, const char *folder, cubby_error *error) {
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, folder, 0777, &folder_fd, error));
    for (size_t i = 0; i < cubby_count(images); i++) {
        const cubby_value *image = cubby_at(images, i);
        bool is_png = cubby_text_equals(cubby_get_text(image, "mime_type"), "image/png");
        char name[64];
        (void)snprintf(name, sizeof name, "%" PRId64 "-%zu.%s", cubby_epoch_ms(), i + 1,
                       is_png ? "png" : "jpg");
        CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
        CUBBY_TRY(cubby_value_to_bytes(cubby_get(image, "data"), &bytes, error));
        CUBBY_TRY(file_replace(folder_fd, name, cubby_as_text(bytes), 0644, error));
        fprintf(stderr, "saved %s/%s\n", folder, name);
    }
    return 0;
}

static void print_result(const cubby_value *result, const tool_options *options) {
    static const char *const shown[] = {"url", "content", "tree", "diff"};
    for (size_t i = 0; i < CUBBY_COUNT(shown); i++) {
        print_text(stdout, "", cubby_get_text(result, shown[i]));
    }
    const cubby_value *entries = cubby_get(result, "entries");
    for (size_t i = 0; i < cubby_count(entries); i++) {
        print_text(stdout, "", cubby_as_text(cubby_at(entries, i)));
    }
    print_text(stderr, "cubby: ", cubby_get_text(result, "notice"));
    print_text(stderr, "cubby: ", cubby_get_text(result, "error"));
    if (cubby_get_int(result, "next_offset", 0) > 0) {
        fprintf(stderr, "cubby: there is more: go on with --lines %" PRId64 "-\n",
                cubby_get_int(result, "next_offset", 0));
    } else if (cubby_get_bool(result, "truncated", false)) {
        fputs("cubby: the output was cut\n", stderr);
    }
    if (cubby_count(cubby_get(result, "images")) > 0 && !options->images) {
        fputs("cubby: there are pictures, which --images DIR would save\n", stderr);
    }
}

static int exit_status_of(const cubby_value *result) {
    int64_t exit_code = cubby_get_int(result, "exit_code", 0);
    if (cubby_text_equals(cubby_get_text(result, "status"), "timed_out")) {
        return EXIT_TIMED_OUT;
    }
    if (exit_code > 0 && exit_code <= UINT8_MAX) {
        return (int)exit_code;
    }
    return cubby_get_bool(result, "ok", false) ? EXIT_DONE : EXIT_FAILED;
}

static int set_lines(const char *lines, cubby_value *arguments, cubby_error *error) {
    char *end = NULL;
    int64_t first = strtoll(lines, &end, 10);
    int64_t last = first;
    if (strcmp(end, "-") == 0) {
        last = -1;
        end++;
    } else if (*end == '-') {
        last = strtoll(end + 1, &end, 10);
    }
    if (first < 1 || *end) {
        return cubby_fail(error, CUBBY_INVALID, "--lines takes 7, 7-9 or 7-, counting from 1");
    }
    cubby_object_set_take(arguments, "start_line", cubby_int(first));
    cubby_object_set_take(arguments, "end_line", cubby_int(last));
    return 0;
}

static int read_arguments(const tool_verb *verb, const command_line *line,
                          const tool_options *options, cubby_value *arguments, cubby_error *error) {
    CUBBY_TRY(options->lines ? set_lines(options->lines, arguments, error) : 0);
    for (size_t i = 0; i < CUBBY_COUNT(verb->words) && verb->words[i]; i++) {
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES / 2);
        if (i + 1 < line->argument_count) {
            cubby_buffer_append_string(&text, line->arguments[i + 1]);
        } else if (verb->piped) {
            CUBBY_TRY(fd_read_all(STDIN_FILENO, &text, cubby_wait_forever(), "the input", error));
        }
        cubby_text given = cubby_buffer_text(&text);
        if (!cubby_text_is_utf8(given)) {
            return cubby_fail(error, CUBBY_INVALID, "the %s is not UTF-8; `cubby box cp` takes any",
                              verb->words[i]);
        }
        given = i == 0 ? cubby_text_skip_bom(given) : given;
        cubby_object_set_take(arguments, verb->words[i], cubby_string_text(given));
    }
    int64_t timeout_sec = options->timeout_ms / 1000 + (options->timeout_ms % 1000 > 0);
    CUBBY_AUTO_VALUE cubby_value *more =
        CUBBY_OBJECT_OF({"timeout_sec", timeout_sec ? cubby_int(timeout_sec) : NULL},
                        {"blocking", options->no_wait ? cubby_bool(false) : NULL},
                        {"old_string", options->old ? cubby_string(options->old) : NULL});
    cubby_object_merge(arguments, more);
    return 0;
}

static int act_once(const box_command *command, const cubby_value *action,
                    const tool_options *options) {
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(SIGNALS_END | SIGNALS_ONCE);
    CUBBY_AUTO_VALUE cubby_value *observation =
        client_act(command->client, cubby_get_string(command->box, "id", ""), action,
                   options->json ? &json_listener : NULL, wait);
    if (options->json) {
        print_json("observation", observation);
    }
    cubby_error error;
    if (observation_check(observation, &error) < 0) {
        return signals_exit_status(command_fail(&error));
    }
    const cubby_value *result = cubby_get(observation, "result");
    if (!options->json) {
        print_result(result, options);
    }
    const cubby_value *images = cubby_get(result, "images");
    if (options->images && images && save_images(images, options->images, &error) < 0) {
        return command_fail(&error);
    }
    return ferror(stdout) ? EXIT_FAILED : exit_status_of(result);
}

int box_tool_run(int argc, char **argv) {
    const tool_verb *verb = tool_verbs;
    while (strcmp(verb->verb, argv[0]) != 0) {
        verb++;
    }
    tool_options options = {0};
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb parsing = {
        verb->usage,       verb->flags, &options, verb->min_arguments, verb->words[1] ? 3 : 2,
        .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &parsing, argc, argv));
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *arguments = cubby_object();
    if (read_arguments(verb, &command.line, &options, arguments, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    if (box_command_find(&command, command.line.arguments[0], &error) < 0) {
        return command_fail(&error);
    }
    CUBBY_AUTO_VALUE cubby_value *action =
        CUBBY_OBJECT_OF({"id", cubby_int(1)}, {"tool", cubby_string(verb->tool)},
                        {"arguments", cubby_value_ref(arguments)});
    return act_once(&command, action, &options);
}

/* An action that has no id gets its line's number. */
static int act_on_line(const box_command *command, const cubby_buffer *line, int64_t number,
                       cubby_error *error) {
    cubby_text text = cubby_text_trim(cubby_text_skip_bom(cubby_buffer_text(line)));
    if (text.size == 0 && !line->failure) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *action = CUBBY_OBJECT_OF({"id", cubby_int(number)});
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    bool readable = cubby_buffer_check(line, "an action", error) == 0 &&
                    cubby_json_parse(text, &given, error) == 0;
    if (cubby_value_is(given, CUBBY_OBJECT)) {
        cubby_object_merge(action, given);
    }
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(SIGNALS_END | SIGNALS_ONCE);
    CUBBY_AUTO_VALUE cubby_value *observation =
        readable ? client_act(command->client, cubby_get_string(command->box, "id", ""), action,
                              &json_listener, wait)
                 : observation_of_error(action, error);
    print_json("observation", observation);
    CUBBY_TRY(cubby_wait_check(wait, "the action", error));
    return ferror(stdout) ? cubby_fail(error, CUBBY_SYSTEM, "cannot write the observation") : 0;
}

int box_act_run(int argc, char **argv) {
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box act [OPTIONS] BOX\n\n"
                     "Reads actions as JSON, one a line, and prints statuses and observations.",
                     .min_arguments = 1, .max_arguments = 1, .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    cubby_error error;
    int result = box_command_find(&command, command.line.arguments[0], &error);
    for (int64_t number = 1; result == 0 && !feof(stdin) && !ferror(stdin); number++) {
        CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        for (int byte; (byte = getchar_unlocked()) != EOF && byte != '\n';) {
            cubby_buffer_append(&line, &(char){(char)byte}, 1);
        }
        result = act_on_line(&command, &line, number, &error);
    }
    return result < 0 ? signals_exit_status(command_fail(&error)) : EXIT_DONE;
}
