/* Compiling and running patterns. A glob is translated into a regular expression. */
#include "box/init/files/pattern.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_PATTERN_BYTES 4096
#define MATCH_STEPS 10000000
#define MATCH_MEMORY_BYTES ((size_t)32 << 20)

struct pattern {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    bool composes; /* Subjects are matched in NFC. */
};

void pattern_clear(pattern **pattern) {
    if (*pattern) {
        pcre2_code_free((*pattern)->code);
        pcre2_match_data_free((*pattern)->match);
        pcre2_match_context_free((*pattern)->context);
        pcre2_jit_stack_free((*pattern)->stack);
        free(CUBBY_MOVE(*pattern));
    }
}

static int fail_with(int problem, const char *context, cubby_error *error) {
    PCRE2_UCHAR reason[160];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return cubby_fail(error, CUBBY_INVALID, "%s: %s", context, (const char *)reason);
}

static int compile(cubby_text text, uint32_t options, const char *context, pattern **made,
                   cubby_error *error) {
    CUBBY_CLEANUP(pattern_clear) pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern) {
        return cubby_fail_memory(error);
    }
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pattern->code =
        pcre2_compile((PCRE2_SPTR)text.data, text.size, options, &problem, &offset, NULL);
    if (!pattern->code) {
        return fail_with(problem, context, error);
    }
    pattern->match = pcre2_match_data_create(1, NULL);
    pattern->context = pcre2_match_context_create(NULL);
    if (!pattern->match || !pattern->context) {
        return cubby_fail_memory(error);
    }
    pcre2_set_match_limit(pattern->context, MATCH_STEPS);
    pcre2_set_heap_limit(pattern->context, MATCH_MEMORY_BYTES >> 10);
    if (pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE) == 0) {
        pattern->stack = pcre2_jit_stack_create((size_t)32 << 10, MATCH_MEMORY_BYTES, NULL);
        pcre2_jit_stack_assign(pattern->context, NULL, pattern->stack);
    }
    *made = CUBBY_MOVE(pattern);
    return 0;
}

static int check_size(cubby_text text, cubby_error *error) {
    if (text.size > MAX_PATTERN_BYTES) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "a pattern may have at most %d bytes",
                          MAX_PATTERN_BYTES);
    }
    return 0;
}

int pattern_new_regex(cubby_text text, bool literal, pattern **made, cubby_error *error) {
    CUBBY_TRY(check_size(text, error));
    uint32_t options = literal ? PCRE2_LITERAL : PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF;
    return compile(text, options, "Invalid regex", made, error);
}

static void append_literal(cubby_buffer *out, char c) {
    cubby_buffer_append(out, "\\", ispunct((unsigned char)c) != 0);
    cubby_buffer_append(out, &c, 1);
}

/* Translates the class that starts at `at`, and gives what follows; NULL if it is never closed. */
static const char *append_class(cubby_buffer *out, const char *at) {
    bool negated = at[1] == '!' || at[1] == '^';
    at += negated ? 2 : 1;
    const char *end = *at ? strchr(at + 1, ']') : NULL;
    if (!end) {
        return NULL;
    }
    cubby_buffer_append_string(out, negated ? "(?!/)[^" : "(?!/)[");
    for (; at < end; at++) {
        if (*at == '-') {
            cubby_buffer_append_string(out, "-");
        } else {
            append_literal(out, *at);
        }
    }
    cubby_buffer_append_string(out, "]");
    return end + 1;
}

/* Translates the run of stars at `at`, and gives what follows. */
static const char *append_stars(cubby_buffer *out, const char *at, bool starts_part) {
    size_t stars = strspn(at, "*");
    bool recursive = stars > 1 && starts_part;
    if (recursive && at[stars] == '/') {
        cubby_buffer_append_string(out, "(?:.*/)?");
        return at + stars + 1;
    }
    cubby_buffer_append_string(out, recursive ? ".*" : "[^/]*");
    return at + stars;
}

static void translate_glob(cubby_buffer *out, const char *glob) {
    size_t open_braces = 0;
    for (const char *at = glob; *at;) {
        const char *next = *at == '[' ? append_class(out, at) : NULL;
        if (*at == '*') {
            next = append_stars(out, at, at == glob || strchr("/{,", at[-1]));
        }
        if (next) {
            at = next;
            continue;
        }
        if (*at == '?') {
            cubby_buffer_append_string(out, "[^/]");
        } else if (*at == '{' && strchr(at, '}') && at[strcspn(at, ",}")] == ',') {
            open_braces++;
            cubby_buffer_append_string(out, "(?:");
        } else if (open_braces > 0 && (*at == ',' || *at == '}')) {
            open_braces -= *at == '}';
            cubby_buffer_append_string(out, *at == ',' ? "|" : ")");
        } else {
            at += *at == '\\' && at[1];
            append_literal(out, *at);
        }
        at++;
    }
}

int pattern_new_glob(cubby_text glob, bool anchored, pattern **made, cubby_error *error) {
    CUBBY_TRY(check_size(glob, error));
    CUBBY_AUTO_BUFFER cubby_buffer regex = cubby_buffer_init((size_t)16 * MAX_PATTERN_BYTES);
    cubby_buffer_append_string(&regex, anchored ? "" : "(?:.*/)?");
    CUBBY_AUTO_FREE char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)glob.data);
    translate_glob(&regex, composed ? composed : glob.data);
    cubby_buffer_append_string(&regex, "\\z");
    CUBBY_TRY(cubby_buffer_check(&regex, "the glob", error));
    CUBBY_TRY(compile(cubby_buffer_text(&regex), PCRE2_UTF | PCRE2_DOTALL | PCRE2_ANCHORED,
                      "Invalid glob", made, error));
    (*made)->composes = true;
    return 0;
}

int pattern_find(pattern *pattern, cubby_text subject, size_t *start, cubby_error *error) {
    bool as_it_is = !pattern->composes || cubby_text_count_chars(subject) == subject.size;
    CUBBY_AUTO_FREE char *composed =
        as_it_is ? NULL : (char *)utf8proc_NFC((const utf8proc_uint8_t *)subject.data);
    subject = composed ? cubby_text_of(composed) : subject;
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)subject.data, subject.size, 0, 0,
                             pattern->match, pattern->context);
    if (result == PCRE2_ERROR_NOMATCH) {
        return 0;
    }
    if (result < 0) {
        return fail_with(result, "the pattern is too costly to search for; simplify it", error);
    }
    *start = pcre2_get_ovector_pointer(pattern->match)[0];
    return 1;
}
