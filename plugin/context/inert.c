/* Finds what a server's tokenizer or a model would take for structure. */
#include "plugin/context/inert.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#define MARK_BYTES (sizeof INERT_MARK - 1)
#define MAX_TOKEN_BYTES 64
#define MAX_MARKER_BYTES 1024

/* Between < and >, after an optional slash. Most templates use bars instead, and need no entry.
 * <think> is absent: it changes no speaker, and templates look for it in answers. */
static const char *const ANGLED[] = {
    "s",           "bos",           "eos",
    "sop",         "eop",           "sep",
    "SYS",         "system",        "assistant",
    "role",        "tools",         "tool_call",
    "tool_calls",  "tool_response", "tool_responses",
    "tool_result", "tool_output",   "function_results",
    "TOOLCALL",    "TOOL_RESPONSE", "AVAILABLE_TOOLS",
};
static const char *const ANGLED_STARTS[] = {
    "start_of_", "end_of_", "begin_of_", "beginning_of_", "seed:",
    "minimax:",  "ifm|",    "SPECIAL_",  "extra_id_",
};

/* The same between [ and ]. */
static const char *const SQUARE[] = {
    "INST",           "SYSTEM_PROMPT", "AVAILABLE_TOOLS", "TOOL_CALLS",
    "TOOL_RESULTS",   "TOOL_CONTENT",  "CALL_ID",         "ARGS",
    "THINK",          "IMG",           "IMG_BREAK",       "IMG_END",
    "MODEL_SETTINGS", "gMASK",
};

/* MiniMax's, whole. */
static const char *const ODD[] = {"]~b]", "]~!b[", "[e~["};

static cubby_text after(cubby_text text, size_t bytes) {
    return (cubby_text){text.data + bytes, text.size - bytes};
}

static bool is_any(cubby_text name, bool (*matches)(cubby_text, const char *),
                   const char *const *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (matches(name, list[i])) {
            return true;
        }
    }
    return false;
}

static bool has_bar_at_an_end(cubby_text name) {
    return name.size > 1 &&
           (cubby_text_starts_with(name, "|") || cubby_text_ends_with(name, "|") ||
            cubby_text_starts_with(name, "｜") || cubby_text_ends_with(name, "｜"));
}

/* The bytes of a name at the start of `rest`. It holds no opener, so one mark never decides over
 * another. */
static size_t name_bytes(cubby_text rest) {
    size_t size = 0;
    while (size < rest.size && size < MAX_TOKEN_BYTES && !strchr("<>[] \t\r\n", rest.data[size])) {
        size++;
    }
    return size;
}

/* These two are given what follows an opener and its marks. */
static bool is_token(char opener, cubby_text rest) {
    for (size_t i = 0; i < CUBBY_COUNT(ODD); i++) {
        if (opener == ODD[i][0] && cubby_text_starts_with(rest, ODD[i] + 1)) {
            return true;
        }
    }
    cubby_text name = {rest.data, name_bytes(rest)};
    if (opener == ']' ||
        !cubby_text_starts_with(after(rest, name.size), opener == '<' ? ">" : "]")) {
        return false;
    }
    name = after(name, cubby_text_starts_with(name, "/"));
    if (opener == '[') {
        bool barred = cubby_text_starts_with(name, "|") && cubby_text_ends_with(name, "|");
        return barred || is_any(name, cubby_text_equals, SQUARE, CUBBY_COUNT(SQUARE));
    }
    return has_bar_at_an_end(name) ||
           is_any(name, cubby_text_equals, ANGLED, CUBBY_COUNT(ANGLED)) ||
           is_any(name, cubby_text_starts_with, ANGLED_STARTS, CUBBY_COUNT(ANGLED_STARTS));
}

/* Spaces, slashes, and characters of no width. */
static bool is_read_past(uint32_t character) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)character);
    return character == '/' || category == UTF8PROC_CATEGORY_CC ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_MN ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Loosely, since a model reads < Chat : as it does <chat:, and wide letters too. */
static bool resembles_marker(cubby_text rest) {
    const char *wanted = "chat:";
    while (*wanted && rest.size > 0) {
        uint32_t character = cubby_text_next(&rest);
        character -= character > 0xFF00 && character < 0xFF5F ? 0xFEE0 : 0;
        if (character < 0x80 && tolower((int)character) == *wanted) {
            wanted++;
        } else if (!is_read_past(character)) {
            break;
        }
    }
    return !*wanted;
}

static size_t plain_bytes(cubby_text text) {
    size_t size = 0;
    while (size < text.size && text.data[size] != '<' && text.data[size] != '[' &&
           text.data[size] != ']') {
        size++;
    }
    return size;
}

static cubby_text after_marks(cubby_text text) {
    cubby_text rest = after(text, 1);
    while (cubby_text_starts_with(rest, INERT_MARK)) {
        rest = after(rest, MARK_BYTES);
    }
    return rest;
}

/* These are given text that begins with an opener. */
static bool poses(cubby_text text) {
    cubby_text rest = after_marks(text);
    return is_token(text.data[0], rest) || (text.data[0] == '<' && resembles_marker(rest));
}

static bool is_marked(cubby_text text) {
    return cubby_text_starts_with(after(text, 1), INERT_MARK) && poses(text);
}

/* Moves what comes before the next opener to `out`, and gives whether there is one. */
static bool copy_to_opener(cubby_buffer *out, cubby_text *text) {
    size_t size = plain_bytes(*text);
    cubby_buffer_append(out, text->data, size);
    *text = size < text->size ? after(*text, size) : (cubby_text){0};
    return text->size > 0;
}

bool inert_append(cubby_buffer *out, cubby_text text) {
    bool any = false;
    for (; copy_to_opener(out, &text); text = after(text, 1)) {
        cubby_buffer_append(out, text.data, 1);
        if (poses(text)) {
            cubby_buffer_append_string(out, INERT_MARK);
            any = true;
        }
    }
    return any;
}

static bool restore_opener(cubby_buffer *out, cubby_text *text) {
    bool marked = is_marked(*text);
    cubby_buffer_append(out, text->data, 1);
    *text = after(*text, marked ? 1 + MARK_BYTES : 1);
    return marked;
}

bool inert_append_restored(cubby_buffer *out, cubby_text text) {
    bool any = false;
    while (copy_to_opener(out, &text)) {
        any |= restore_opener(out, &text);
    }
    return any;
}

/* The bytes of the marker that the text begins with, or 0. `open` is set if it has not ended. */
static size_t marker_bytes(cubby_text text, bool *open) {
    if (!cubby_text_starts_with(text, "<chat:") && !cubby_text_starts_with(text, "</chat:")) {
        return 0;
    }
    for (size_t i = 1; i < MAX_MARKER_BYTES; i++) {
        if (i == text.size || (text.data[i] == '>' && i + 1 == text.size)) {
            *open = true;
            return i == text.size ? 0 : text.size;
        }
        if (text.data[i] == '>') {
            /* A header's line goes whole. */
            return i + 1 + (text.data[i - 1] == '/' && text.data[i + 1] == '\n');
        }
        if (text.data[i] == '<' || text.data[i] == '\n') {
            break;
        }
    }
    return 0;
}

static bool could_begin(cubby_text text, const char *start) {
    return text.size <= strlen(start) && memcmp(text.data, start, text.size) == 0;
}

static bool is_undecided(cubby_text text) {
    cubby_text rest = after_marks(text);
    bool marked = rest.size + 1 < text.size;
    return marked ? !poses(text) && text.size < 2 * MAX_TOKEN_BYTES
                  : could_begin(rest, INERT_MARK) || could_begin(text, "<chat:") ||
                        could_begin(text, "</chat:");
}

size_t inert_append_answer(cubby_buffer *out, cubby_text text, bool more) {
    size_t all = text.size;
    while (copy_to_opener(out, &text)) {
        bool open = false;
        size_t marker = marker_bytes(text, &open);
        if (more && (open || is_undecided(text))) {
            break;
        }
        if (marker > 0) {
            text = after(text, marker);
        } else {
            restore_opener(out, &text);
        }
    }
    return all - text.size;
}
