/* One poll loop over stdin and a pipe, which signals and the end of a turn write to. */
#include "tools/bot/platforms/terminal/console.h"

#include "system/suspend.h"
#include "tools/bot/commands.h"
#include "tools/bot/platforms/terminal/question.h"
#include "tools/bot/platforms/terminal/view.h"
#include "tools/bot/platforms/terminal/wake.h"
#include "tools/cli/command.h"
#include "tools/host/attachment.h"
#include "tools/host/setting.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <wordexp.h>

#define MAX_INPUT_BYTES ((size_t)1 << 20)
#define READ_BYTES 65536
#define TERMINAL_LINE_BYTES 4096 /* With its newline. Linux drops the rest of a longer line. */
/* In the pipe; any other byte is a signal's number. */
#define TURN_ENDED 0
#define QUESTION_OPENED 255

static const char help[] = "/attach FILE adds a file to your next message. A line typed during a "
                           "turn steers it. Ctrl-C stops the turn; /quit or Ctrl-D leaves. "
                           "/help lists the other commands.";
static const char own_commands[] = "/attach FILE: Add a file to your next message\n"
                                   "/quit: Leave, after the running turn";

typedef struct console {
    host *host;
    view view;
    host_message message;
    int wake_fd;
    bool terminal;            /* Stdin is one. */
    bool input_ended;         /* Or it is not read at all. */
    bool leaving;             /* No further turn starts. */
    bool prompted;            /* The prompt is showing. */
    bool failed;              /* For the exit status. */
    bool files_wait;          /* The same, as of the last try to deliver them. */
    cubby_buffer input;       /* Read, and not yet acted on. */
    cubby_value *attachments; /* For the next message. */
    cubby_value *queue;       /* Messages that wait for a turn: [{text, attachments}] */
    host_turn *turn;
    bool steerable; /* New lines go to the turn. Those that a script wrote ahead do not. */
    bool stopping;
    bool one_turn; /* Input is read only for answers. */
    question question;
} console;

static void observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    console *console = user;
    (void)turn;
    view_show(&console->view, kind, record);
    if (strcmp(kind, "outcome") == 0) {
        wake_send(TURN_ENDED);
    }
}

static void wake_for_question(void) {
    wake_send(QUESTION_OPENED);
}

static bool confirm(void *user, const cubby_value *action, cubby_wait wait) {
    console *console = user;
    return question_ask(&console->question, &console->view, action, wake_for_question, wait);
}

static void report(console *console, const cubby_error *error) {
    view_note(&console->view, "cubby: %s", error->message);
    console->failed |= !console->terminal;
}

int console_attach(cubby_value *attachments, const char *path, cubby_error *error) {
    if (cubby_count(attachments) >= HOST_MAX_ATTACHMENTS) {
        return cubby_fail(error, CUBBY_LIMIT, "cannot attach %s: a message takes %d files at most",
                          path, HOST_MAX_ATTACHMENTS);
    }
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0) {
        return cubby_fail_errno(error, "cannot attach %s", path);
    }
    if (S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "cannot attach %s: it is a folder; zip it first",
                          path);
    }
    CUBBY_AUTO_VALUE cubby_value *attachment = CUBBY_OBJECT_OF({"path", cubby_string(path)});
    if (!S_ISREG(status.st_mode)) {
        cubby_value *bytes = NULL;
        CUBBY_TRY(attachment_read(attachment, &bytes, error));
        cubby_object_set_take(attachment, "data", bytes);
    }
    cubby_array_push_take(attachments, CUBBY_MOVE(attachment));
    return 0;
}

static void attach_path(console *console, const char *path) {
    cubby_error error;
    if (console_attach(console->attachments, path, &error) < 0) {
        report(console, &error);
    } else {
        view_note(&console->view, "attached %s", path);
    }
}

/* A name as it is wins. Else it is read as a shell would, since that is how files are dropped. */
static void attach_typed(console *console, cubby_text typed) {
    CUBBY_AUTO_FREE char *path = strndup(typed.data, typed.size);
    wordexp_t words;
    if (!path || !path[0]) {
        view_note(&console->view, "%s", help);
    } else if (access(path, F_OK) == 0 || strchr(path, '$') ||
               wordexp(path, &words, WRDE_NOCMD) != 0) {
        attach_path(console, path);
    } else {
        for (size_t i = 0; i < words.we_wordc; i++) {
            attach_path(console, words.we_wordv[i]);
        }
        wordfree(&words);
    }
}

static void run_command(console *console, const host_message *message) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    if (slash_run(console->host, message, &reply, &error) < 0) {
        report(console, &error);
    } else {
        view_reply(&console->view, cubby_as_text(reply));
    }
}

static void take_command(console *console, const slash_command *command, cubby_text text) {
    host_message message = console->message;
    message.text = text;
    if (slash_waits(command)) {
        cubby_array_push_take(console->queue, CUBBY_OBJECT_OF({"text", cubby_string_text(text)}));
    } else {
        run_command(console, &message);
    }
    if (command == slash_find(cubby_text_of("/help"))) {
        view_reply(&console->view, cubby_text_of(own_commands));
    }
}

/* A message with files waits for a turn of its own, where they can be imported. */
static void take_message(console *console, cubby_text text) {
    bool plain = cubby_count(console->attachments) == 0;
    if (slash_find(text)) {
        take_command(console, slash_find(text), text);
        return;
    }
    bool goes_first =
        cubby_text_equals(text, "/stop") || (plain && cubby_count(console->queue) == 0);
    if (console->turn && !console->stopping && goes_first &&
        host_turn_steer(console->turn, text, NULL, NULL) == 0) {
        return;
    }
    cubby_array_push_take(console->queue, CUBBY_OBJECT_OF({"text", cubby_string_text(text)},
                                                          {"attachments", console->attachments}));
    console->attachments = cubby_array();
}

static void take_line(console *console, cubby_text whole) {
    cubby_text line = cubby_text_trim(cubby_text_skip_bom(whole));
    size_t verb = strlen("/attach");
    console->prompted = false;
    if (question_is_open(&console->question) && !cubby_text_equals(line, "/stop")) {
        question_answer(&console->question, line);
    } else if (cubby_text_equals(line, "/quit") || cubby_text_equals(line, "/exit")) {
        console->input_ended = true;
        cubby_buffer_clear(&console->input);
    } else if (cubby_text_equals(line, "/attach") || cubby_text_starts_with(line, "/attach ")) {
        attach_typed(console, cubby_text_trim((cubby_text){line.data + verb, line.size - verb}));
    } else if (line.size > 0 || (console->terminal && cubby_count(console->attachments) > 0)) {
        take_message(console, line);
    }
}

/* Acts on the next whole line, if there is one. */
static bool take_next_line(console *console) {
    cubby_text input = cubby_buffer_text(&console->input);
    const char *newline = memchr(input.data, '\n', input.size);
    if (!newline && !(console->input_ended && input.size > 0)) {
        return false;
    }
    size_t size = newline ? (size_t)(newline - input.data) + 1 : input.size;
    CUBBY_AUTO_VALUE cubby_value *line = cubby_string_text((cubby_text){input.data, size});
    cubby_buffer_consume(&console->input, size);
    take_line(console, cubby_as_text(line));
    return true;
}

static void read_input(console *console) {
    char bytes[READ_BYTES];
    cubby_error error = {0};
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (console->terminal && size == TERMINAL_LINE_BYTES) {
        view_note(
            &console->view,
            "cubby: that line was not sent: the terminal cuts lines at %d bytes. Save the text in "
            "a file and /attach it, or pipe it in",
            TERMINAL_LINE_BYTES - 1);
        console->prompted = false;
    } else if (size > 0 && cubby_buffer_append(&console->input, bytes, (size_t)size) < 0) {
        cubby_buffer_check(&console->input, "a line of input", &error);
        cubby_buffer_clear(&console->input);
    } else if (size < 0 && errno != EINTR && errno != EAGAIN) {
        cubby_fail_errno(&error, "cannot read the input");
    }
    if (error.code) {
        report(console, &error);
    }
    console->input_ended = size == 0 || error.code;
}

static bool input_is_ahead(const console *console) {
    struct pollfd input = {STDIN_FILENO, POLLIN};
    return console->input.size > 0 || (!console->input_ended && poll(&input, 1, 0) > 0);
}

static void start_turn(console *console) {
    CUBBY_AUTO_VALUE cubby_value *next = cubby_value_ref(cubby_at(console->queue, 0));
    cubby_array_remove(console->queue, 0, 1);
    host_message message = console->message;
    message.text = cubby_get_text(next, "text");
    message.attachments = cubby_get(next, "attachments");
    if (slash_find(message.text)) {
        run_command(console, &message);
        return;
    }
    console->steerable = !console->one_turn && (console->terminal || !input_is_ahead(console));
    cubby_error error;
    if (host_turn_start(console->host, &message, &console->turn, &error) < 0) {
        report(console, &error);
    }
}

/* A file that failed has been reported; anything else that went wrong has not. */
static bool deliver_waiting(console *console, bool collect) {
    cubby_error error;
    if ((console->turn
             ? host_turn_deliver_waiting(console->turn, &error)
             : host_deliver_waiting(console->host, console->message.chat, collect, &error)) == 0) {
        return true;
    }
    if (!cubby_text_starts_with(cubby_text_of(error.message), "cannot deliver ")) {
        view_note(&console->view, "cubby: %s", error.message);
    }
    return false;
}

static bool has_undelivered(const cubby_value *outcome) {
    const cubby_value *files = cubby_get(outcome, "files");
    for (size_t i = 0; i < cubby_count(files); i++) {
        if (cubby_get(cubby_at(files, i), "error")) {
            return true;
        }
    }
    return false;
}

/* Steering that came too late for the run gets the next turn, unless the user stopped this one. */
static void finish_turn(console *console) {
    CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
    host_turn_wait(console->turn, cubby_wait_forever(), &outcome, NULL);
    CUBBY_AUTO_VALUE cubby_value *unpulled = host_turn_unpulled(console->turn);
    for (size_t i = 0; !console->stopping && i < cubby_count(unpulled); i++) {
        cubby_array_insert_take(console->queue, i, cubby_value_ref(cubby_at(unpulled, i)));
    }
    console->files_wait = has_undelivered(outcome) || !deliver_waiting(console, false);
    host_turn_free(CUBBY_MOVE(console->turn));
    console->stopping = false;
    console->failed |= outcome_failed(outcome) && !console->terminal;
}

/* The first signal asks the run to stop, and the second does not wait for it. */
static void take_signal(console *console, int number) {
    if (number != SIGINT || !console->terminal) {
        console->leaving = console->failed = true;
    }
    cubby_array_remove(console->queue, 0, cubby_count(console->queue));
    if (console->terminal && number == SIGINT) {
        view_note(&console->view, "%s", console->turn ? "" : " (/quit or Ctrl-D leaves)");
        console->prompted = false;
    }
    if (console->turn) {
        host_turn_cancel(console->turn);
        if (console->stopping) {
            host_turn_abandon(console->turn);
        }
        console->stopping = true;
    }
}

static bool wants_lines(console *console) {
    return question_is_open(&console->question) ||
           (console->turn ? console->steerable : !console->one_turn);
}

static void wait_for_news(console *console) {
    bool reading = !console->input_ended && wants_lines(console);
    if (console->terminal && !console->turn && !console->prompted) {
        fputs("> ", stderr);
        console->prompted = true;
    }
    struct pollfd fds[] = {{console->wake_fd, POLLIN}, {reading ? STDIN_FILENO : -1, POLLIN}};
    unsigned char reason;
    if (poll(fds, CUBBY_COUNT(fds), -1) <= 0) {
        return;
    }
    if (read(console->wake_fd, &reason, 1) != 1) {
        if (fds[1].revents) {
            read_input(console);
        }
    } else if (reason == TURN_ENDED) {
        finish_turn(console);
    } else if (reason != QUESTION_OPENED) {
        take_signal(console, reason);
    }
}

static void converse(console *console) {
    while (console->turn || !console->leaving) {
        if (!console->turn && cubby_count(console->queue) > 0) {
            start_turn(console);
        } else if (wants_lines(console) && take_next_line(console)) {
            continue;
        } else if (console->input_ended && console->input.size == 0 &&
                   question_is_open(&console->question)) {
            question_answer(&console->question, cubby_text_of("no"));
        } else if (!console->turn && (console->input_ended || console->one_turn)) {
            break;
        } else {
            wait_for_news(console);
        }
    }
    if (console->prompted) {
        fputs("\n", stderr);
    }
    if (cubby_count(console->attachments) > 0 && !console->leaving) {
        cubby_error error;
        cubby_fail(&error, CUBBY_INVALID, "%s was not sent: no message came after it was attached",
                   attachment_name(cubby_at(console->attachments, 0)));
        report(console, &error);
    }
}

/* Such a command is run only to collect the files that wait. */
static bool has_nothing_to_say(console *console) {
    if (!console->one_turn && !console->terminal && input_is_ahead(console)) {
        read_input(console);
    }
    return console->input_ended && console->input.size == 0;
}

/* Until the conversation starts, a signal just ends the process, which loses nothing. */
static int open_host(console *console, host_options options, cubby_value **manifest,
                     cubby_error *error) {
    options.observe = observe;
    options.user = console;
    suspend_catch();
    CUBBY_TRY(host_open(&options, &console->host, error));
    console->files_wait = !deliver_waiting(console, has_nothing_to_say(console));
    if (options.box_url) {
        struct client *boxes = NULL;
        CUBBY_TRY(host_boxes(console->host, cubby_wait_forever(), &boxes, error));
    }
    if (options.listen) {
        view_note(&console->view, "waiting for a plugin at %s", host_address(console->host));
    }
    return host_wait_plugin(console->host, cubby_wait_forever(), manifest, error);
}

static int hold_chat(console *console, const console_options *options) {
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    CUBBY_AUTO_VALUE cubby_value *config = NULL;
    host_options wanted = options->host;
    wanted.confirm = options->confirm ? confirm : NULL;
    if (open_host(console, wanted, &manifest, &error) < 0 ||
        wake_catch_signals(&console->wake_fd, &error) < 0) {
        return command_fail(&error);
    }
    if (settings_from_text(manifest, options->settings, &config, &error) < 0) {
        return command_misuse("--set: %s", error.message);
    }
    console->message = (host_message){.chat = options->chat, .config = config};
    if (options->text) {
        take_message(console, cubby_text_of(options->text));
    } else if (console->terminal) {
        view_note(&console->view, "%s", help);
    }
    converse(console);
    if (console->view.failure.code) {
        return command_fail(&console->view.failure);
    }
    return console->failed || console->files_wait ? EXIT_FAILED : EXIT_DONE;
}

int console_run(const console_options *options) {
    console console = {.message.chat = options->chat,
                       .terminal = !options->text && isatty(STDIN_FILENO),
                       .one_turn = options->text != NULL,
                       .question = QUESTION_INIT,
                       .input = cubby_buffer_init(MAX_INPUT_BYTES + READ_BYTES),
                       .attachments = cubby_value_copy(options->attachments),
                       .queue = cubby_array()};
    view_init(&console.view, console.terminal);
    int status = hold_chat(&console, options);

    /* Closing waits for the plugin and the boxes to stop, and a signal may end that. */
    wake_release_signals();
    host_close(console.host);
    view_clear(&console.view);
    cubby_buffer_clear(&console.input);
    cubby_value_free(console.attachments);
    cubby_value_free(console.queue);
    return status;
}
