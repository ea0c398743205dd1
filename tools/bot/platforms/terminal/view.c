/* A box and a model write what they like, so nothing of theirs reaches a terminal unescaped. */
#include "tools/bot/platforms/terminal/view.h"

#include "sdk/core/file.h"
#include "system/terminal_text.h"
#include "tools/host/internal.h"

#include <stdio.h>
#include <string.h>
#include <termios.h>

#define MAX_LINE_CHARS 200
#define MAX_OUTPUT_LINES 8
#define MAX_SHOWN_BYTES (4 * CUBBY_MAX_MESSAGE_BYTES)

void view_init(view *view, bool interactive) {
    bool terminal = isatty(STDOUT_FILENO);
    *view = (struct view){PTHREAD_MUTEX_INITIALIZER, interactive || terminal, terminal,
                          .undelivered = cubby_object()};
}

void view_clear(view *view) {
    cubby_value_clear(&view->undelivered);
    cubby_value_clear(&view->shown);
}

static void write_answer(view *view, cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer escaped = cubby_buffer_init(MAX_SHOWN_BYTES);
    if (view->terminal) {
        terminal_text_append(&escaped, text, true);
        text = cubby_buffer_text(&escaped);
    }
    if (text.size > 0) {
        view->line_open = text.data[text.size - 1] != '\n';
        cubby_error error;
        if (fd_write_all(STDOUT_FILENO, text, cubby_wait_forever(), "the answer", &error) < 0 &&
            !view->failure.code) {
            view->failure = error;
        }
    }
}

static void end_line(view *view) {
    if (view->line_open) {
        write_answer(view, cubby_text_of("\n"));
    }
}

/* One line of progress. With `max_chars`, the text is cut there. */
static void write_note(view *view, const char *lead, cubby_text text, size_t max_chars) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MAX_SHOWN_BYTES);
    cubby_text head = max_chars ? cubby_text_head_chars(text, max_chars) : text;
    cubby_buffer_append_string(&line, lead);
    terminal_text_append(&line, head, false);
    cubby_buffer_append_string(&line, head.size < text.size ? "...\n" : "\n");
    end_line(view);
    fd_write_all(STDERR_FILENO, cubby_buffer_text(&line), cubby_wait_forever(), "stderr", NULL);
}

static void write_note_take(view *view, const char *lead, cubby_value *text, size_t max_chars) {
    write_note(view, lead, cubby_as_text(text), max_chars);
    cubby_value_free(text);
}

void view_note(view *view, const char *format, ...) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_SHOWN_BYTES);
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    CUBBY_LOCK(&view->lock);
    write_note(view, "", cubby_buffer_text(&text), 0);
}

static void show_answer(view *view, cubby_text text) {
    end_line(view);
    write_answer(view, text);
    end_line(view);
}

/* A draft holds all the text so far. A terminal cannot take text back, so a change starts anew. */
static void show_draft(view *view, cubby_text text) {
    cubby_text before = cubby_as_text(view->shown);
    if (text.size >= before.size && memcmp(text.data, before.data, before.size) == 0) {
        write_answer(view, (cubby_text){text.data + before.size, text.size - before.size});
    } else {
        end_line(view);
        write_answer(view, text);
    }
    cubby_value_free(view->shown);
    view->shown = cubby_string_text(text);
}

static void finish_draft(view *view, cubby_text text) {
    cubby_text shown = cubby_as_text(view->shown);
    bool streamed = shown.size >= text.size &&
                    memcmp(shown.data + shown.size - text.size, text.data, text.size) == 0;
    if (!streamed) {
        end_line(view);
        write_answer(view, text);
    }
    end_line(view);
    cubby_value_clear(&view->shown);
}

bool view_edit(view *view, const platform_reply *reply) {
    CUBBY_LOCK(&view->lock);
    if (!reply->draft) {
        finish_draft(view, reply->text);
    } else if (view->streaming) {
        show_draft(view, reply->text);
    }
    return view->streaming;
}

static void write_lines(view *view, const char *lead, cubby_text text) {
    while (text.size > 0) {
        const char *newline = memchr(text.data, '\n', text.size);
        size_t size = newline ? (size_t)(newline - text.data) : text.size;
        write_note(view, lead, (cubby_text){text.data, size}, 0);
        size += newline != NULL;
        text = (cubby_text){text.data + size, text.size - size};
    }
}

/* Stdout has only this command's answers, since a script may read it. */
void view_send(view *view, const platform_reply *reply) {
    CUBBY_LOCK(&view->lock);
    if (reply->kind == REPLY_QUESTION) {
        /* What was typed before the question showed is no answer to it. */
        tcflush(STDIN_FILENO, TCIFLUSH);
        write_lines(view, "? ", reply->text);
    } else if (reply->kind == REPLY_NOTICE) {
        write_note(view, "cubby: ", reply->text, 0);
    } else if (reply->repeated) {
        write_note(view,
                   "cubby: ", cubby_text_of("an earlier command may not have shown this answer:"),
                   0);
        write_lines(view, "  | ", reply->text);
    } else {
        show_answer(view, reply->text);
    }
}

static void show_tool_start(view *view, const cubby_value *data) {
    static const char *const telling[] = {"command", "code", "actions", "pattern", "path", "paths"};
    const cubby_value *subject = cubby_get(data, "parameters");
    for (size_t i = 0; i < CUBBY_COUNT(telling); i++) {
        if (cubby_get(subject, telling[i])) {
            subject = cubby_get(subject, telling[i]);
            break;
        }
    }
    CUBBY_AUTO_VALUE cubby_value *words = cubby_value_is(subject, CUBBY_STRING)
                                              ? cubby_value_ref(subject)
                                              : cubby_json_string(subject);
    write_note_take(view, "* ",
                    cubby_string_printf("%s %s", cubby_get_string(data, "tool_name", ""),
                                        cubby_as_text(words).data),
                    MAX_LINE_CHARS);
}

static void show_output(view *view, cubby_text output) {
    size_t lines = 0;
    for (; output.size > 0; lines++) {
        const char *newline = memchr(output.data, '\n', output.size);
        size_t size = newline ? (size_t)(newline - output.data) : output.size;
        if (lines < MAX_OUTPUT_LINES) {
            write_note(view, "  | ", (cubby_text){output.data, size}, MAX_LINE_CHARS);
        }
        size += newline != NULL;
        output = (cubby_text){output.data + size, output.size - size};
    }
    if (lines > MAX_OUTPUT_LINES) {
        write_note_take(view, "  | ", cubby_string_printf("(%zu more)", lines - MAX_OUTPUT_LINES),
                        0);
    }
}

/* The relay's names for its exceptions mean nothing to a person. */
static cubby_value *plain_reason(cubby_text reason) {
    static const char name[] = RELAY_ERROR_NAME ": ";
    cubby_buffer plain = cubby_buffer_init(MAX_SHOWN_BYTES);
    const char *found;
    while ((found = memmem(reason.data, reason.size, name, strlen(name)))) {
        size_t before = (size_t)(found - reason.data);
        cubby_buffer_append(&plain, reason.data, before);
        reason = (cubby_text){found + strlen(name), reason.size - before - strlen(name)};
    }
    cubby_buffer_append_text(&plain, reason);
    return cubby_string_take(&plain);
}

static void show_tool_end(view *view, const cubby_value *data) {
    const cubby_value *result = cubby_get(data, "result");
    cubby_text reason = cubby_get_text(data, "error");
    reason = reason.size ? reason : cubby_get_text(result, "error");
    show_output(view, cubby_get_text(result, "stdout"));
    show_output(view, cubby_get_text(result, "stderr"));
    bool printed = cubby_get(result, "directory") || cubby_get(result, "job");
    show_output(view, cubby_get_text(result, printed ? "content" : "diff"));
    if (cubby_get_bool(result, "truncated", false) && !cubby_get(result, "stdout")) {
        show_output(view, cubby_get_text(result, "preview"));
    }
    long long exit_code = cubby_get_int(result, "exit_code", 0);
    if (reason.size) {
        write_note_take(view, "  ! ", plain_reason(reason), 2 * MAX_LINE_CHARS);
    } else if (cubby_text_equals(cubby_get_text(result, "status"), "timed_out")) {
        write_note(view, "  ! ", cubby_text_of("timed out"), 0);
    } else if (cubby_text_equals(cubby_get_text(result, "status"), "running")) {
        write_note(view, "  ", cubby_text_of("(still running)"), 0);
    } else if (exit_code != 0) {
        write_note_take(view, "  ! ", cubby_string_printf("exit status %lld", exit_code), 0);
    }
}

static void show_event(view *view, const cubby_value *event) {
    cubby_text type = cubby_get_text(event, "type");
    const cubby_value *data = cubby_get(event, "data");
    if (cubby_text_equals(type, "tool.call.started")) {
        show_tool_start(view, data);
    } else if (cubby_text_equals(type, "tool.call.completed")) {
        show_tool_end(view, data);
    } else if (cubby_text_equals(type, "processor.log")) {
        write_note(view, "* ", cubby_get_text(data, "text"), 2 * MAX_LINE_CHARS);
    }
}

static void show_waiting(view *view, const cubby_value *record) {
    (void)record;
    write_note(view, "cubby: ",
               cubby_text_of("another command has a turn in this chat; waiting for its end. If it "
                             "is suspended, resume it with fg, or choose another --chat"),
               0);
}

static void show_dropped(view *view, const cubby_value *record) {
    write_note(view, "cubby: dropped an event of the plugin's: ", cubby_get_text(record, "reason"),
               0);
}

/* The plugin carries on without a file that did not come in, so only this tells the user. */
static void show_reply(view *view, const cubby_value *record) {
    if (cubby_text_equals(cubby_get_text(record, "action"), "import_box_attachments") &&
        cubby_get(record, "error")) {
        write_note_take(view, "cubby: ", plain_reason(cubby_get_text(record, "error")), 0);
    }
}

static bool is_new_failure(view *view, const cubby_value *record) {
    cubby_text id = cubby_get_text(record, "id");
    bool told =
        cubby_value_equals(cubby_get_text_key(view->undelivered, id), cubby_get(record, "error"));
    cubby_object_set_text_take(view->undelivered, id, cubby_value_ref(cubby_get(record, "error")));
    return !told;
}

static void show_delivery(view *view, const cubby_value *record) {
    const char *path = cubby_get_string(record, "path", NULL);
    long long size = cubby_get_int(record, "size", 0);
    const char *origin = cubby_get_bool(record, "recovered", false) ? ", which was waiting" : "";
    if (!path && !is_new_failure(view, record)) {
        return;
    }
    write_note_take(
        view, "",
        path ? cubby_string_printf("delivered %s (%lld byte%s%s)", path, size, size == 1 ? "" : "s",
                                   origin)
             : cubby_string_printf("cubby: %s is not delivered: %s. It is kept for this chat's "
                                   "next start; to get it elsewhere, run the chat with --out DIR "
                                   "< /dev/null",
                                   cubby_get_string(record, "name", ""),
                                   cubby_get_string(record, "error", "")),
        0);
}

static void show_outcome(view *view, const cubby_value *outcome) {
    end_line(view);
    cubby_value_clear(&view->shown);
    if (cubby_text_equals(cubby_get_text(outcome, "status"), "cancelled")) {
        write_note(view, "cubby: ", cubby_text_of("stopped"), 0);
    } else if (cubby_get_path(outcome, "error.message")) {
        write_note_take(view, "cubby: ",
                        plain_reason(cubby_as_text(cubby_get_path(outcome, "error.message"))), 0);
    } else if (outcome_failed(outcome)) {
        write_note(view, "cubby: the turn ended early: ", cubby_get_text(outcome, "finish_reason"),
                   0);
    }
}

bool outcome_failed(const cubby_value *outcome) {
    cubby_text reason = cubby_get_text(outcome, "finish_reason");
    return !cubby_text_equals(cubby_get_text(outcome, "status"), "completed") ||
           cubby_text_starts_with(reason, "runner.") || cubby_text_equals(reason, "cancelled");
}

void view_show(view *view, const char *kind, const cubby_value *record) {
    static const struct {
        const char *kind;
        void (*show)(struct view *view, const cubby_value *record);
    } shown[] = {{"event", show_event},       {"dropped", show_dropped}, {"reply", show_reply},
                 {"delivery", show_delivery}, {"outcome", show_outcome}, {"waiting", show_waiting}};
    for (size_t i = 0; i < CUBBY_COUNT(shown); i++) {
        if (strcmp(kind, shown[i].kind) == 0) {
            CUBBY_LOCK(&view->lock);
            shown[i].show(view, record);
        }
    }
}
