/* tests/unit/model_refusal_test.c has each server's wording. */
#include "tools/model/overflow.h"

#include <regex.h>
#include <string.h>

enum {
    MIN_WINDOW = 256,
    MAX_WINDOW = 100000000
};

static const char OVERFLOW[] =
    "context[ _](length|window|size|limit)|"
    "(prompt|input|request) (is )?too (long|large)|"
    "(prompt|input)( length| tokens| token count| of|[ (0-9,)])*exceed|"
    "range of input length|model token limit|maximum (prompt|model) length|max_seq_len|"
    "longer than the model|exceeds the maximum number of tokens|"
    "reduce the length of the messages|too many input tokens|prompt ?超长";

/* In order: where a sum is compared with the window, the first number after "limit" is not it. */
static const char *const WINDOWS[] = {
    "[0-9s] > ([0-9][0-9,]*)",
    "(maximum [a-z ]*length|context (length|size|window)|n_ctx|limit|tokens allowed|max_seq_len|"
    "should be \\[1,)( is| of| only|[ :(=])*([0-9][0-9,]*)",
};

/* Where the pattern's last group starts in `text`, or NULL. */
static const char *find(const char *pattern, const char *text) {
    regex_t compiled;
    regmatch_t groups[8];
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE) != 0) {
        return NULL;
    }
    size_t last = compiled.re_nsub < CUBBY_COUNT(groups) ? compiled.re_nsub : 0;
    bool found = regexec(&compiled, text, CUBBY_COUNT(groups), groups, 0) == 0;
    regfree(&compiled);
    return !found ? NULL : groups[last].rm_so < 0 ? text : text + groups[last].rm_so;
}

bool overflow_is_named(const char *words) {
    return *words && find(OVERFLOW, words);
}

int64_t overflow_window(const char *message) {
    if (find("[0-9] ?(bytes|[kmg]i?b|characters)", message) && !strcasestr(message, "token")) {
        return 0;
    }
    for (size_t i = 0; i < CUBBY_COUNT(WINDOWS); i++) {
        int64_t window = 0;
        const char *digit = find(WINDOWS[i], message);
        for (; digit && *digit && strchr("0123456789,", *digit) && window <= MAX_WINDOW; digit++) {
            window = *digit == ',' ? window : window * 10 + (*digit - '0');
        }
        if (window >= MIN_WINDOW && window <= MAX_WINDOW) {
            return window;
        }
    }
    return 0;
}

int overflow_fail(int64_t window, const char *cause, cubby_error *error) {
    if (window < MIN_WINDOW || window > MAX_WINDOW) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "Context length exceeded: %s", cause);
    }
    return cubby_fail(error, CUBBY_TOO_LARGE, "Context length exceeded (window: %lld tokens): %s",
                      (long long)window, cause);
}
