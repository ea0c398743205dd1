/* Where CommonMark and a chat's reader disagree: __init__.py, 2*3*4, COUNT(*), C:\dir\.git and
 * 3~5 are not marks, and **注意：**这 is one. Hiding does not need to know what is code, since all
 * that is hidden is restored. */
#include "tools/markup/passage.h"

#include <ctype.h>
#include <string.h>

/* Each is hidden as FIRST_HIDDEN and its place here. The parser takes those bytes for letters. */
static const char hideable[] = "*_~\\<>:";
#define FIRST_HIDDEN 0xF8
#define FILLER "\xff" /* A letter that is restored as nothing. */

typedef struct hider {
    cubby_text source;
    cubby_buffer *out;
    size_t open_stars; /* In this paragraph. */
    bool in_fence, after_pipe;
    size_t rule_start, rule_end; /* Of the line under the heading, while in a table. */
} hider;

/* Beyond either end there is a new line. */
static unsigned char byte_at(const hider *self, size_t at) {
    return at < self->source.size ? (unsigned char)self->source.data[at] : '\n';
}

static bool is_one_of(unsigned char byte, const char *set) {
    return byte && strchr(set, byte);
}

static void copy(hider *self, size_t at, size_t size, bool hidden) {
    char *added = cubby_buffer_extend(self->out, size);
    if (added) {
        char byte = self->source.data[at];
        memset(added, hidden ? FIRST_HIDDEN + (int)(strchr(hideable, byte) - hideable) : byte,
               size);
    }
}

static bool may_open(unsigned char before, unsigned char after) {
    return (isspace(before) || before >= 0x80 || is_one_of(before, "([{\"'_~>|:-")) &&
           !isspace(after) && !is_one_of(after, "),");
}

/* Fillers let a mark open or close between punctuation and a letter. */
static void add_stars(hider *self, size_t at, size_t size) {
    unsigned char before = byte_at(self, at - 1), after = byte_at(self, at + size);
    bool is_glob = size == 1 ? is_one_of(after, "./") || before == '/'
                             : after == '/' && byte_at(self, at + size + 1) == '*';
    bool is_product = (isalnum(before) || before == ')') &&
                      (size == 1 ? isalnum(after) || after == '(' : isdigit(after));
    bool closes = self->open_stars >= size && !isspace(before) && !is_product &&
                  !(size == 1 && (before == '/' || before == '('));
    bool opens = !closes && may_open(before, after) && !is_glob;
    if (closes) {
        cubby_buffer_append_string(self->out, after >= 0x80 || isalnum(after) ? FILLER : "");
        self->open_stars -= size;
    }
    copy(self, at, size, !closes && !opens && !(isspace(before) && isspace(after)));
    if (opens) {
        cubby_buffer_append_string(self->out, before >= 0x80 ? FILLER : "");
        self->open_stars += size;
    }
}

static bool is_literal(const hider *self, size_t at, size_t size) {
    unsigned char before = byte_at(self, at - 1), after = byte_at(self, at + size);
    cubby_text rest = {self->source.data + at + size, self->source.size - at - size};
    switch (self->source.data[at]) {
    case '_':
        return size > 1 ? !(isspace(before) && isspace(after))
                        : is_one_of(before, "/\\=") || after == '/' || after == '(' ||
                              (before == '.' && isalnum(after)) ||
                              (after == '.' && isalnum(byte_at(self, at + 2)));
    case '~':
        return size == 1;
    case '\\':
        return size > 1 || !(is_one_of(after, "*_`|#~$") || (after == '.' && isdigit(before)));
    case '<':
        return size > 1 || !(cubby_text_starts_with(rest, "http://") ||
                             cubby_text_starts_with(rest, "https://") ||
                             (before == '(' && byte_at(self, at - 2) == ']'));
    case '>':
        return size > 2 || after == '=' || (isdigit(after) && isspace(before));
    default: /* The parser would swallow "[1]: address" as a definition. */
        return before == ']';
    }
}

static cubby_text line_at(const hider *self, size_t at) {
    cubby_text rest = {self->source.data + at, self->source.size - at};
    const char *end = memchr(rest.data, '\n', rest.size);
    return (cubby_text){rest.data, end ? (size_t)(end - rest.data) + 1 : rest.size};
}

/* The parser sees a table only between blank lines, and with three dashes under each heading. */
static void begin_line(hider *self, size_t at) {
    cubby_text line = line_at(self, at), next = line_at(self, at + line.size);
    cubby_text words = cubby_text_trim(line);
    bool has_pipe = memchr(line.data, '|', line.size);
    self->in_fence ^= cubby_text_starts_with(words, "```") || cubby_text_starts_with(words, "~~~");
    if (has_pipe && !self->after_pipe && !self->in_fence && memchr(next.data, '|', next.size) &&
        strspn(next.data, "|-: \t\r") >= next.size - 1) {
        self->rule_start = at + line.size;
        self->rule_end = self->rule_start + next.size;
        cubby_buffer_append_string(self->out, "\n");
    }
    if (!has_pipe && self->rule_end > 0) {
        cubby_buffer_append_string(self->out, "\n");
        self->rule_end = 0;
    }
    self->after_pipe = has_pipe;
    if (words.size == 0 || is_one_of((unsigned char)words.data[0], "-#|")) {
        self->open_stars = 0;
    }
}

void literals_hide(cubby_text source, cubby_buffer *out) {
    hider self = {source, out};
    for (size_t at = 0, size; at < source.size; at += size) {
        unsigned char byte = byte_at(&self, at);
        if (byte_at(&self, at - 1) == '\n') {
            begin_line(&self, at);
        }
        if (byte == '-' && at >= self.rule_start && at < self.rule_end &&
            byte_at(&self, at - 1) != '-') {
            cubby_buffer_append_string(out, strncmp(source.data + at, "---", 3) ? "--" : "");
        }
        if (byte == '|' && byte_at(&self, at - 1) == '|') {
            cubby_buffer_append_string(out, FILLER); /* Or the parser skips that empty cell. */
        }
        bool is_special = is_one_of(byte, hideable);
        for (size = 1; is_special && byte_at(&self, at + size) == byte;) {
            size++;
        }
        bool hidden = is_special && byte != '*' && is_literal(&self, at, size);
        if (byte == '*') {
            add_stars(&self, at, size);
        } else if (byte == '\\' && !hidden) {
            cubby_buffer_append(out, source.data + at, size = 2);
        } else {
            copy(&self, at, size, hidden);
        }
    }
}

void literals_restore(cubby_text hidden, cubby_buffer *out) {
    size_t kept = out->size;
    if (cubby_buffer_append_text(out, hidden) < 0) {
        return;
    }
    for (size_t at = kept; at < out->size; at++) {
        unsigned char byte = (unsigned char)out->data[at];
        out->data[kept] = (char)(byte < FIRST_HIDDEN ? byte : hideable[byte - FIRST_HIDDEN]);
        kept += out->data[kept] != '\0';
    }
    cubby_buffer_truncate(out, kept);
}
