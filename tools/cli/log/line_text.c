/* A line's first row says what happened. Its text follows, indented, behind a bar. */
#include "tools/cli/log/line_text.h"

#include "system/day.h"
#include "system/terminal_text.h"

#include <cubby/encoding.h>
#include <string.h>
#include <time.h>

#define INDENT "    "
#define TURN_DIGITS 4
#define SHORT_CHARS 200

typedef struct wording {
    const char *word, *words;
} wording;

static const char *words_for(const wording *table, const char *word) {
    while (table->word && strcmp(table->word, word) != 0) {
        table++;
    }
    return table->words;
}

cubby_value *line_time(const char *zone, int64_t at_ms) {
    struct tm local;
    char text[64] = "";
    if (gmtime_r(&(time_t){at_ms / 1000 + day_zone(zone, at_ms / 1000).offset_s}, &local)) {
        (void)strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &local);
    }
    return cubby_string(text);
}

static void append_safely(cubby_buffer *out, const char *before, cubby_text text) {
    cubby_buffer_append_string(out, before);
    terminal_text_append(out, text, false);
}

static void append_block(cubby_buffer *out, cubby_text text) {
    while (text.size > 0) {
        const char *end = memchr(text.data, '\n', text.size);
        size_t size = end ? (size_t)(end - text.data) : text.size, taken = size + (end != NULL);
        size -= end && size > 0 && end[-1] == '\r';
        cubby_buffer_append_string(out, "\n" INDENT "| ");
        terminal_text_append(out, (cubby_text){text.data, size}, true);
        text = (cubby_text){text.data + taken, text.size - taken};
    }
}

static void append_files(cubby_buffer *out, const cubby_value *line) {
    const cubby_value *files = cubby_get(line, "files");
    for (size_t i = 0; i < cubby_count(files); i++) {
        int64_t bytes = cubby_get_int(cubby_at(files, i), "size", -1);
        CUBBY_AUTO_VALUE cubby_value *size = terminal_text_size(bytes);
        append_safely(out, "\n" INDENT "file: ", cubby_get_text(cubby_at(files, i), "name"));
        if (bytes >= 0) {
            cubby_buffer_printf(out, " (%s)", cubby_as_text(size).data);
        }
    }
}

static void append_arguments(cubby_buffer *out, const cubby_value *arguments, bool whole) {
    const cubby_value *script = cubby_get(arguments, "command") ?: cubby_get(arguments, "code");
    append_block(out, cubby_as_text(script));
    for (size_t i = 0; i < cubby_count(arguments); i++) {
        cubby_text key = cubby_key_at(arguments, i);
        if (cubby_at(arguments, i) == script && cubby_value_is(script, CUBBY_STRING)) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(cubby_at(arguments, i));
        cubby_text all = cubby_as_text(json);
        /* A variable can hold a command. */
        cubby_text shown = whole || script ? all : cubby_text_head_chars(all, SHORT_CHARS);
        append_safely(out, "\n" INDENT "with ", key);
        append_safely(out, ": ", shown);
        cubby_buffer_append_string(out, shown.size < all.size ? "... (--all shows more)" : "");
    }
}

static void append_ending(cubby_buffer *out, const cubby_value *line) {
    static const wording endings[] = {
        {"completed", ": done"},
        {"failed", ": failed"},
        {"timed_out", ": timed out"},
        {"stopped", ": stopped"},
        {"lost", ": lost"},
        {"rejected", ": refused by the user, and not run"},
        {"running", ": went on in the background, and no end is recorded"},
        {"unknown", ""},
        {NULL, ": no end is recorded"},
    };
    const char *status = cubby_get_string(line, "status", "");
    int64_t code = cubby_get_int(line, "exit_code", 0);
    int64_t took_ms = cubby_get_int(line, "ended_at_ms", 0) - cubby_get_int(line, "at_ms", 0);
    cubby_buffer_append_string(out, words_for(endings, status));
    if (code != 0) {
        cubby_buffer_printf(out, " with exit code %lld", (long long)code);
    }
    if (took_ms >= 1000) {
        cubby_buffer_printf(out, " after %lld s", (long long)(took_ms / 1000));
    }
}

static void append_event(cubby_buffer *out, const cubby_value *line, bool whole) {
    static const wording starts[] = {
        {"message", " asked"},
        {"steering", " wrote during the turn"},
        {"job", " got a turn because their job ended"},
        {"schedule", " got a turn because their schedule was due"},
        {"command", " gave a command"},
        {NULL, " began a turn"},
    };
    static const wording ends[] = {{"completed", "was completed"},
                                   {"cancelled", "was stopped"},
                                   {"refused", "was refused"},
                                   {NULL, "failed"}};
    const char *kind = cubby_get_string(line, "kind", "");
    const char *status = cubby_get_string(line, "status", "");
    if (strcmp(kind, "tool") == 0) {
        bool is_own = cubby_get_bool(line, "housekeeping", false);
        append_safely(out, is_own ? "(the agent's own) " : "", cubby_get_text(line, "tool"));
        append_ending(out, line);
        append_arguments(out, cubby_get(line, "arguments"), whole);
    } else if (strcmp(kind, "files") == 0) {
        cubby_buffer_append_string(out,
                                   strcmp(status, "completed") == 0 ? "sent" : "could not send");
    } else if (strcmp(kind, "end") == 0) {
        cubby_buffer_printf(out, "the turn %s", words_for(ends, status));
        cubby_buffer_append_string(out, cubby_get(line, "answer") ? ", with the answer" : "");
        append_block(out, cubby_get_text(line, "answer"));
    } else if (strcmp(kind, "dropped") == 0) {
        cubby_buffer_append_string(out, "lines up to here were dropped, because the log was full");
    } else {
        cubby_buffer_printf(out, "%s%s", cubby_get_string(line, "person", "somebody"),
                            words_for(starts, kind));
        cubby_buffer_append_string(out, cubby_get(line, "thread") ? " (in a thread)" : "");
        append_block(out, cubby_get_text(line, "text"));
        if (cubby_get(line, "about")) {
            append_safely(out, "\n" INDENT "for: ", cubby_get_text(line, "about"));
        }
    }
}

void line_text_append(cubby_buffer *out, const cubby_value *line, const char *zone, bool whole) {
    CUBBY_AUTO_VALUE cubby_value *time = line_time(zone, cubby_get_int(line, "at_ms", 0));
    cubby_buffer_append_text(out, cubby_as_text(time));
    cubby_text turn = cubby_text_head_chars(cubby_get_text(line, "run_id"), TURN_DIGITS);
    append_safely(out, "  ", turn.size ? turn : cubby_text_of("----"));
    cubby_buffer_append_string(out, "  ");
    append_event(out, line, whole);
    append_files(out, line);
    if (cubby_get_text(line, "error").size > 0) {
        append_safely(out, "\n" INDENT "error: ", cubby_get_text(line, "error"));
    }
    cubby_buffer_append_string(out, "\n");
}
