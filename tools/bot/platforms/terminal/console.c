/* Its `listen` is one poll loop over stdin and the signals' pipe, which the host's threads also
 * write to when the chat has changed. */
#include "tools/bot/platforms/terminal/console.h"

#include "system/signals.h"
#include "tools/bot/commands.h"
#include "tools/bot/platforms/terminal/attach.h"
#include "tools/bot/platforms/terminal/input.h"
#include "tools/bot/platforms/terminal/view.h"
#include "tools/host/attachment.h"
#include "tools/host/jobs.h"
#include "tools/host/setting.h"
#include "tools/host/wake.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define CHAT_CHANGED 255 /* In the pipe; any other byte is a signal's number. */

static const char help[] = "/attach FILE adds a file to your next message. A line typed during a "
                           "turn steers it. Ctrl-C stops the turn; /quit or Ctrl-D leaves. "
                           "/help lists the other commands.";
static const char own_commands[] = "/attach FILE: Add a file to your next message\n"
                                   "/quit: Leave, after the running turn and jobs";

typedef struct console {
    host *host;
    chat_name chat;
    const char *only_text; /* If set, input is read only for answers. */
    cubby_value *config;
    view view;
    atomic_bool failed;     /* For the exit status. */
    atomic_bool files_wait; /* The same, as of the last try to deliver them. */

    atomic_bool was_woken; /* A job's turn has written over the prompt. */

    /* The listening thread only. */
    input input;
    cubby_value *attachments; /* For the next message. */
    chat_status status;
    bool steerable; /* New lines are read during the turn. Those that a script wrote ahead are not.
                     */
    bool leaving;   /* No further message is taken. */
    bool awaits_jobs; /* Nothing else keeps it from leaving. */
    bool prompted;    /* The prompt is showing. */
} console;

static void count_failure(console *console) {
    if (!console->input.terminal) {
        console->failed = true;
    }
}

static void report(console *console, const cubby_error *error) {
    view_note(&console->view, "cubby: %s", error->message);
    count_failure(console);
}

/* A file that failed has been shown; anything else that went wrong has not. */
static void report_undelivered(console *console, const char *reason) {
    console->files_wait = true;
    if (!cubby_text_starts_with(cubby_text_of(reason), "cannot deliver ")) {
        view_note(&console->view, "cubby: %s", reason);
    }
}

static void observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    console *console = user;
    view_show(&console->view, kind, record);
    if (strcmp(kind, "context") == 0 && host_turn_wake_kind(turn) != WAKE_NONE) {
        view_note(&console->view, "%s", host_turn_message(turn).text.data);
        console->was_woken = true;
        signals_post(CHAT_CHANGED);
    } else if (strcmp(kind, "outcome") == 0) {
        console->files_wait = false;
        if (outcome_failed(record)) {
            count_failure(console);
        }
    } else if (strcmp(kind, "undelivered") == 0) {
        report_undelivered(console, cubby_get_string(record, "error", ""));
    } else if (strcmp(kind, "idle") == 0) {
        signals_post(CHAT_CHANGED);
    }
}

static host_route route(void *user, const host_message *message) {
    (void)user;
    return slash_route(message);
}

static int run_command(void *user, host *host, const host_message *message, cubby_value **reply,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *said = NULL;
    if (slash_run(host, message, &said, error) < 0) {
        count_failure(user);
        return error->code;
    }
    *reply = slash_find(message->text) == slash_find(cubby_text_of("/help"))
                 ? cubby_string_printf("%s\n%s", cubby_as_text(said).data, own_commands)
                 : CUBBY_MOVE(said);
    return 0;
}

static void prepare(void *user, const host_message *message, turn_settings *settings) {
    (void)message;
    settings->config = ((console *)user)->config;
}

static void attach_typed(console *console, cubby_text typed) {
    CUBBY_AUTO_VALUE cubby_value *paths = attach_paths(typed);
    if (typed.size == 0) {
        view_note(&console->view, "%s", help);
    }
    for (size_t i = 0; i < cubby_count(paths); i++) {
        const char *path = cubby_as_string(cubby_at(paths, i), "");
        cubby_error error;
        if (attach_file(console->attachments, path, &error) < 0) {
            report(console, &error);
        } else {
            view_note(&console->view, "attached %s", path);
        }
    }
}

static bool give(console *console, host_message message) {
    cubby_error error;
    message.chat = console->chat;
    bool taken = host_receive(console->host, &message, &error) == 0;
    if (!taken) {
        report(console, &error);
    }
    return taken;
}

/* The attached files go with the next message that is for the agent. */
static void give_message(console *console, cubby_text text) {
    bool has_files =
        !slash_find(text) && !(console->status.busy && cubby_text_equals(text, "/stop"));
    if (!console->status.busy) {
        console->steerable = !console->only_text && !slash_find(text) &&
                             (console->input.terminal || !input_is_ahead(&console->input));
    }
    host_message message = {.text = text, .attachments = has_files ? console->attachments : NULL};
    if (give(console, message) && has_files) {
        cubby_array_remove(console->attachments, 0, cubby_count(console->attachments));
    }
}

static void give_answer(console *console, cubby_text text) {
    give(console, (host_message){.text = text, .answers = console->status.question});
}

static void take_line(console *console, cubby_text line) {
    size_t verb = strlen("/attach");
    console->prompted = false;
    if (console->status.question[0] && !cubby_text_equals(line, "/stop")) {
        give_answer(console, line);
    } else if (cubby_text_equals(line, "/quit") || cubby_text_equals(line, "/exit")) {
        input_close(&console->input);
    } else if (cubby_text_equals(line, "/attach") || cubby_text_starts_with(line, "/attach ")) {
        attach_typed(console, cubby_text_trim((cubby_text){line.data + verb, line.size - verb}));
    } else if (line.size > 0 ||
               (console->input.terminal && cubby_count(console->attachments) > 0)) {
        give_message(console, line);
    }
}

static void read_input(console *console) {
    cubby_error error;
    if (input_read(&console->input, &error) < 0) {
        report(console, &error);
        console->prompted = false;
    }
}

/* The first signal asks the run to stop, and the second does not wait for it. */
static void take_signal(console *console, int number) {
    if (number != SIGINT || !console->input.terminal ||
        (console->awaits_jobs && !console->status.busy)) {
        console->failed = true;
        console->leaving = true;
    } else {
        view_note(&console->view, "%s", console->status.busy ? "" : " (/quit or Ctrl-D leaves)");
        console->prompted = false;
    }
    host_chat_stop(console->host, &console->chat);
}

static bool wants_lines(const console *console) {
    return console->status.question[0] ||
           (!console->leaving && (console->status.busy ? console->steerable : !console->only_text));
}

static void wait_for_news(console *console) {
    bool reading = !console->input.ended && wants_lines(console);
    if (console->input.terminal && !console->status.busy && !console->prompted &&
        !console->awaits_jobs) {
        fputs("> ", stderr);
        console->prompted = true;
    }
    struct pollfd fds[] = {{signals_fd(), POLLIN}, {reading ? STDIN_FILENO : -1, POLLIN}};
    if (poll(fds, CUBBY_COUNT(fds), -1) <= 0) {
        return;
    }
    int reason = signals_next(cubby_wait_for(0));
    if (reason == 0 && fds[1].revents) {
        read_input(console);
    } else if (reason != 0 && reason != CHAT_CHANGED) {
        take_signal(console, reason);
    }
}

/* A job dies with this process, so its result would be lost. */
static bool must_await_jobs(console *console, bool are_owed) {
    if (!are_owed || console->leaving) {
        return false;
    }
    if (!console->awaits_jobs) {
        view_note(&console->view, "%s",
                  "cubby: waiting for the jobs that are still running; Ctrl-C ends them");
        console->awaits_jobs = true;
        console->prompted = false;
    }
    return true;
}

/* False when the conversation is over. A signal comes before lines that were written ahead. */
static bool converse(console *console) {
    /* In this order, since a job is owed until its turn is queued. */
    bool are_owed = host_jobs_are_owed(console->host, &(job_choice){.chat = console->chat.id});
    console->status = host_chat_status(console->host, &console->chat);
    if (atomic_exchange(&console->was_woken, false)) {
        console->prompted = false;
        console->steerable = console->input.terminal;
    }
    int reason = signals_next(cubby_wait_for(0));
    CUBBY_AUTO_VALUE cubby_value *line = NULL;
    if (reason != 0) {
        if (reason != CHAT_CHANGED) {
            take_signal(console, reason);
        }
    } else if (wants_lines(console) && (line = input_take_line(&console->input))) {
        take_line(console, cubby_as_text(line));
    } else if (console->status.question[0] && input_is_over(&console->input)) {
        give_answer(console, cubby_text_of("no"));
    } else if (console->status.busy ||
               !(console->leaving || console->input.ended || console->only_text) ||
               must_await_jobs(console, are_owed)) {
        wait_for_news(console);
    } else {
        return false;
    }
    return true;
}

static int listen_to_user(void *user, platform_listener *listener, cubby_wait wait,
                          cubby_error *error) {
    console *console = user;
    (void)listener, (void)wait;
    if (console->only_text) {
        give_message(console, cubby_text_of(console->only_text));
    } else if (console->input.terminal) {
        view_note(&console->view, "%s", help);
    }
    while (converse(console)) {
    }
    if (console->prompted) {
        fputs("\n", stderr);
    }
    if (cubby_count(console->attachments) > 0 && !console->leaving) {
        cubby_fail(error, CUBBY_INVALID, "%s was not sent: no message came after it was attached",
                   attachment_name(cubby_at(console->attachments, 0)));
        report(console, error);
    }
    return 0;
}

/* A stdout that fails is not tried again. The view keeps the cause, for the exit. */
static int send_to_user(void *user, const platform_reply *reply, platform_receipt *receipt,
                        cubby_wait wait, cubby_error *error) {
    (void)receipt, (void)wait, (void)error;
    view_send(&((console *)user)->view, reply);
    if (reply->kind == REPLY_QUESTION) {
        signals_post(CHAT_CHANGED);
    }
    return 0;
}

static int edit_for_user(void *user, const platform_reply *reply, platform_receipt *receipt,
                         cubby_wait wait, cubby_error *error) {
    (void)wait, (void)error;
    if (view_edit(&((console *)user)->view, reply)) {
        *receipt = (platform_receipt){"stdout"};
    }
    return 0;
}

static const platform terminal = {
    .listen = listen_to_user, .send = send_to_user, .edit = edit_for_user};

/* Such a command is run only to collect the files that wait. */
static bool has_nothing_to_say(console *console) {
    if (!console->only_text && !console->input.terminal && input_is_ahead(&console->input)) {
        read_input(console);
    }
    return input_is_over(&console->input);
}

/* Until the conversation starts, a signal just ends the process, which loses nothing. */
static int open_host(console *console, const host_options *options, cubby_value **manifest,
                     cubby_error *error) {
    suspend_catch();
    CUBBY_TRY(host_open(options, &console->host, error));
    if (host_chat_resume(console->host, &console->chat, has_nothing_to_say(console), error) < 0) {
        report_undelivered(console, error->message);
    }
    if (options->box_url) {
        struct client *boxes = NULL;
        CUBBY_TRY(host_boxes(console->host, cubby_wait_forever(), &boxes, error));
    }
    if (options->listen) {
        view_note(&console->view, "waiting for a plugin at %s", host_address(console->host));
    }
    CUBBY_TRY(host_wait_plugin(console->host, cubby_wait_forever(), manifest, error));
    return signals_catch(SIGNALS_END | SIGNALS_EVEN_IGNORED, error);
}

static console_end hold_chat(console *console, const host_options *options,
                             const cubby_value *settings, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    if (open_host(console, options, &manifest, error) < 0) {
        return CONSOLE_BROKEN;
    }
    if (settings_from_text(manifest, settings, &console->config, error) < 0) {
        return CONSOLE_BAD_SETTING;
    }
    if (host_listen(console->host, cubby_wait_forever(), error) < 0) {
        return CONSOLE_BROKEN;
    }
    if (console->view.failure.code) {
        *error = console->view.failure;
        return CONSOLE_BROKEN;
    }
    return console->failed || console->files_wait ? CONSOLE_FAILED : CONSOLE_DONE;
}

console_end console_run(const console_options *options, cubby_error *error) {
    console console = {.chat.id = options->chat,
                       .only_text = options->text,
                       .input = input_init(!options->text && isatty(STDIN_FILENO)),
                       .attachments = cubby_value_copy(options->attachments)};
    view_init(&console.view, console.input.terminal);
    host_account account = {.platform = &terminal, .user = &console};
    host_options hosting = options->host;
    hosting.accounts = &account;
    hosting.account_count = 1;
    hosting.observe = observe;
    hosting.policy = (host_policy){route, run_command, prepare};
    hosting.user = &console;
    console_end end = CONSOLE_BROKEN;
    CUBBY_CLEANUP(host_extensions_clear) host_extensions own = {0};
    /* A script wants its answer and its end together, and could not end a job that never does. */
    if (!console.input.terminal || host_jobs_add(&own, JOB_LIMITS_DEFAULT)) {
        if (own.count > 0) {
            host_extensions_add(&hosting.extensions, own.items[0]);
        }
        end = hold_chat(&console, &hosting, options->settings, error);
    } else {
        cubby_fail_memory(error);
    }

    /* Closing waits for the plugin and the boxes to stop, and a signal may end that. */
    signals_release(SIGNALS_END);
    host_close(console.host);
    view_clear(&console.view);
    input_close(&console.input);
    cubby_value_free(console.attachments);
    cubby_value_free(console.config);
    return end;
}
