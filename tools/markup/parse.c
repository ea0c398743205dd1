/* Markdown to a passage, by md4c. The letters and digits that reach the passage are counted, so
 * whatever the parser leaves out is noticed. */
#include "system/library.h"
#include "tools/markup/passage.h"

#include <ctype.h>
#include <cubby/log.h>
#include <md4c.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define MAX_PARSED_BYTES ((size_t)256 << 10)
#define MAX_ADDRESS_BYTES 2048
#define MAX_LANGUAGE_BYTES 32
#define MAX_INDENT_BYTES 11 /* Nine digits, a dot and a space. */
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

typedef struct container {
    size_t prefix_size;   /* Outside it. */
    uint32_t first, next; /* A list's numbers. */
    bool has_items;
    char bullet; /* 0 in a numbered list. */
} container;

typedef struct parser {
    passage *made;
    cubby_text source; /* With its literals hidden. */
    size_t read;       /* Up to where it is known to have been read. */
    size_t letters;
    cubby_buffer words; /* The last that were restored. */

    container containers[MAX_MARK_DEPTH + 2]; /* Quotes, lists and items. */
    size_t depth;
    char prefix[(MAX_MARK_DEPTH + 2) * MAX_INDENT_BYTES]; /* Of each line. */
    bool is_fresh;                                        /* The line has only its prefix. */
    bool block_has_ended;
    uint32_t table, columns, column;
} parser;

static struct { __typeof__(md_parse) *parse; } md4c;

static bool load_md4c(void) {
    static const char *const names[] = {"md_parse", NULL};
    static library self = {"libmd4c.so.0", "libmd4c0", names, &md4c};
    static atomic_flag told = ATOMIC_FLAG_INIT;
    cubby_error error;
    bool loaded = library_load(&self, &error) == 0;
    if (!loaded && !atomic_flag_test_and_set(&told)) {
        cubby_log(CUBBY_LOG_WARNING, "Markdown is sent as it is written: %s", error.message);
    }
    return loaded;
}

static size_t count_letters(cubby_text text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += isalnum((unsigned char)text.data[i]) || (unsigned char)text.data[i] >= 0x80;
    }
    return count;
}

/* Lasts until the next call. */
static cubby_text restored(parser *self, const char *data, size_t size) {
    cubby_buffer_truncate(&self->words, 0);
    literals_restore((cubby_text){data ?: "", size}, &self->words);
    self->letters += count_letters(cubby_buffer_text(&self->words));
    return cubby_buffer_text(&self->words);
}

static void begin_line(parser *self, bool has_prefix) {
    passage *made = self->made;
    if (!self->is_fresh) {
        bool is_close = passage_is_within(made, MARK_BULLETS) ||
                        passage_is_within(made, MARK_NUMBERS) ||
                        passage_is_within(made, MARK_TABLE);
        cubby_text blank = cubby_text_trim(cubby_text_of(self->prefix));
        char layout[2 * sizeof self->prefix + 2];
        snprintf(layout, sizeof layout, "%s%.*s\n%s", is_close ? "" : "\n",
                 is_close ? 0 : (int)blank.size, blank.data, has_prefix ? self->prefix : "");
        passage_add_layout(made, layout);
    }
    self->is_fresh = true;
    self->block_has_ended = false;
}

/* The items of a tight list have no paragraphs. */
static void begin_words(parser *self) {
    if (self->block_has_ended) {
        begin_line(self, true);
    }
    self->is_fresh = false;
}

static void enter_container(parser *self, mark_kind kind, container one, const char *indent) {
    passage_open(self->made, kind, one.first, NULL);
    one.prefix_size = strlen(self->prefix);
    self->containers[self->depth++] = one;
    snprintf(self->prefix + one.prefix_size, sizeof self->prefix - one.prefix_size, "%s", indent);
}

/* The parser gives only a list's first number. The others are the next digits in the source that
 * begin a line, but for the marks of quotes and lists. */
static uint32_t read_number(parser *self, uint32_t fallback) {
    const char *source = self->source.data;
    for (size_t at = self->read; at < self->source.size; at++) {
        if (at > 0 && !strchr("\r\n", source[at - 1]) &&
            !(at == self->read && self->is_fresh && strchr(".)", source[at - 1]))) {
            continue;
        }
        at += strspn(source + at, " \t>*+-");
        size_t digits = strspn(source + at, "0123456789");
        if (digits > 0 && digits < 10 && strspn(source + at + digits, ".)") == 1) {
            self->read = at + digits + 1;
            self->letters += digits;
            return (uint32_t)strtoul(source + at, NULL, 10);
        }
    }
    self->read = self->source.size;
    return fallback;
}

/* A list whose items all have the number 1 counts up. */
static void enter_item(parser *self) {
    container *list = &self->containers[self->depth - 1];
    uint32_t number = 0;
    char bullet[MAX_INDENT_BYTES + 2];
    if (list->bullet) {
        snprintf(bullet, sizeof bullet, "%s ", list->bullet == '+' ? "+" : "•");
    } else {
        number = read_number(self, list->next);
        number = list->has_items && number == 1 && list->first == 1 ? list->next : number;
        list->next = number + 1;
        list->has_items = true;
        snprintf(bullet, sizeof bullet, "%u. ", number);
    }
    begin_line(self, true);
    enter_container(self, MARK_ITEM, (container){.first = number}, "    ");
    passage_add_layout(self->made, bullet);
}

/* What follows a fence is a language, or else words. */
static void enter_code(parser *self, const MD_BLOCK_CODE_DETAIL *code) {
    cubby_text info = restored(self, code->info.text, code->info.size);
    bool is_language = info.size <= MAX_LANGUAGE_BYTES &&
                       strspn(info.data, LETTERS_AND_DIGITS "+#._-") == info.size;
    if (!is_language) {
        begin_line(self, true);
        begin_words(self);
        passage_add_words(self->made, info);
    }
    self->is_fresh &= !self->prefix[0];
    begin_line(self, false);
    passage_open(self->made, MARK_CODE_BLOCK, 0, is_language && info.size ? info.data : NULL);
}

static void leave_code(parser *self, const MD_BLOCK_CODE_DETAIL *code) {
    passage *made = self->made;
    size_t start = passage_mark(made, made->open)->start;
    while (made->text.size > start &&
           isspace((unsigned char)made->text.data[made->text.size - 1])) {
        cubby_buffer_truncate(&made->text, made->text.size - 1);
    }
    const char *language = passage_detail(made, passage_mark(made, made->open));
    if (made->text.size == start && language && code->fence_char) {
        passage_add_words(made, cubby_text_of(language));
        self->is_fresh = false;
    }
}

static void enter_quote(parser *self) {
    bool has_span = self->made->style == MARKUP_SPANS && !passage_is_within(self->made, MARK_QUOTE);
    begin_line(self, true);
    enter_container(self, MARK_QUOTE, (container){0}, has_span ? "" : "> ");
    passage_add_layout(self->made, has_span ? "" : "> ");
}

static void enter_line(parser *self, mark_kind kind, uint32_t number) {
    begin_line(self, true);
    passage_open(self->made, kind, number, NULL);
}

static int enter_block(MD_BLOCKTYPE type, void *detail, void *user) {
    parser *self = user;
    if (passage_failed(self->made)) {
        return -1;
    }
    switch (type) {
    case MD_BLOCK_QUOTE:
        enter_quote(self);
        break;
    case MD_BLOCK_UL:
        begin_line(self, true);
        enter_container(self, MARK_BULLETS,
                        (container){.bullet = ((MD_BLOCK_UL_DETAIL *)detail)->mark}, "");
        break;
    case MD_BLOCK_OL: {
        uint32_t first = ((MD_BLOCK_OL_DETAIL *)detail)->start;
        begin_line(self, true);
        enter_container(self, MARK_NUMBERS, (container){.first = first, .next = first}, "");
        break;
    }
    case MD_BLOCK_LI:
        enter_item(self);
        break;
    case MD_BLOCK_HR:
        enter_line(self, MARK_RULE, 0);
        passage_add_layout(self->made, "———");
        break;
    case MD_BLOCK_H:
        enter_line(self, MARK_HEADING, ((MD_BLOCK_H_DETAIL *)detail)->level);
        break;
    case MD_BLOCK_CODE:
        enter_code(self, detail);
        break;
    case MD_BLOCK_P:
        enter_line(self, MARK_PARAGRAPH, 0);
        break;
    case MD_BLOCK_TABLE:
        enter_line(self, MARK_TABLE, 0);
        self->table = self->made->open;
        self->columns = ((MD_BLOCK_TABLE_DETAIL *)detail)->col_count;
        break;
    case MD_BLOCK_TR:
        enter_line(self, MARK_ROW, 0);
        self->column = 0;
        break;
    case MD_BLOCK_TH:
    case MD_BLOCK_TD:
        self->block_has_ended = false;
        passage_open(self->made, type == MD_BLOCK_TH ? MARK_HEAD_CELL : MARK_CELL, 0, NULL);
        break;
    default:
        break;
    }
    return 0;
}

static int leave_block(MD_BLOCKTYPE type, void *detail, void *user) {
    parser *self = user;
    passage *made = self->made;
    if (passage_failed(made)) {
        return -1;
    }
    if (type == MD_BLOCK_DOC || type == MD_BLOCK_THEAD || type == MD_BLOCK_TBODY) {
        return 0;
    }
    if (type == MD_BLOCK_CODE) {
        leave_code(self, detail);
    } else if (type == MD_BLOCK_TH || type == MD_BLOCK_TD) {
        passage_add_layout(made, ++self->column < self->columns ? CELL_SEPARATOR : "");
    } else if (type == MD_BLOCK_QUOTE || type == MD_BLOCK_UL || type == MD_BLOCK_OL ||
               type == MD_BLOCK_LI) {
        self->prefix[self->containers[--self->depth].prefix_size] = '\0';
    }
    passage_close(made);
    if (type == MD_BLOCK_TABLE && made->style == MARKUP_SPANS && self->depth == 0 &&
        !passage_failed(made) && self->table < passage_count(made)) {
        table_align(made, self->table);
    }
    self->is_fresh = made->text.size == 0;
    self->block_has_ended = true;
    return 0;
}

/* Only a plain web address. Matrix's clients show some of those as a mention, and Telegram drops a
 * link to a name without a dot. */
static bool may_link(cubby_text address) {
    const char *host = strncasecmp(address.data, "https://", 8) == 0  ? address.data + 8
                       : strncasecmp(address.data, "http://", 7) == 0 ? address.data + 7
                                                                      : "";
    size_t size = strspn(host, LETTERS_AND_DIGITS ".-");
    const char *path =
        host + size + (host[size] == ':' ? 1 + strspn(host + size + 1, "0123456789") : 0);
    for (size_t i = 0; i < address.size; i++) {
        if ((unsigned char)address.data[i] <= ' ' || address.data[i] == '\\') {
            return false;
        }
    }
    return address.size <= MAX_ADDRESS_BYTES && memchr(host, '.', size) && strchr("/?#", *path) &&
           !strcasestr(host, "matrix.to") && !strstr(path, "#/user/");
}

/* An image's detail has the same members as a link's. */
static void enter_link(parser *self, const MD_SPAN_A_DETAIL *link) {
    size_t letters = self->letters;
    cubby_text address = restored(self, link->href.text, link->href.size);
    self->letters = letters; /* They are counted when it ends. */
    bool links = may_link(address) && !passage_is_within(self->made, MARK_LINK);
    passage_open(self->made, links ? MARK_LINK : MARK_TEXT, 0, links ? address.data : NULL);
}

static void add_aside(passage *made, cubby_text words, bool is_layout) {
    passage_open(made, is_layout ? MARK_LAYOUT : MARK_TEXT, 0, NULL);
    cubby_buffer_append_string(&made->text, " (");
    passage_add_words(made, words);
    cubby_buffer_append_string(&made->text, ")");
    passage_close(made);
}

static void leave_link(parser *self, const MD_SPAN_A_DETAIL *link) {
    passage *made = self->made;
    const mark *open = passage_mark(made, made->open);
    bool links = open->kind == MARK_LINK;
    cubby_text label = {cubby_buffer_text(&made->text).data + open->start,
                        made->text.size - open->start};
    cubby_text address = restored(self, link->href.text, link->href.size);
    bool is_shown = address.size == 0 || cubby_text_equals(label, address.data);
    if (!is_shown && cubby_text_trim(label).size == 0) {
        passage_add_words(made, address);
        is_shown = true;
    }
    passage_close(made);
    if (!is_shown && !(links && made->style == MARKUP_SPANS)) {
        add_aside(made, address, links);
    }
    if (link->title.size > 0) {
        add_aside(made, restored(self, link->title.text, link->title.size), false);
    }
}

static int enter_span(MD_SPANTYPE type, void *detail, void *user) {
    parser *self = user;
    begin_words(self);
    if (passage_failed(self->made)) {
        return -1;
    }
    if (type == MD_SPAN_A || type == MD_SPAN_IMG) {
        enter_link(self, detail);
        return 0;
    }
    /* Spans cannot have code in a link. */
    bool is_lost = self->made->style == MARKUP_SPANS && passage_is_within(self->made, MARK_LINK);
    passage_open(self->made,
                 type == MD_SPAN_STRONG ? MARK_BOLD
                 : type == MD_SPAN_EM   ? MARK_ITALIC
                 : type == MD_SPAN_DEL  ? MARK_STRIKE
                 : is_lost              ? MARK_TEXT
                                        : MARK_CODE,
                 0, NULL);
    return 0;
}

/* md4c 0.4.8 can end a span that it never began. */
static int leave_span(MD_SPANTYPE type, void *detail, void *user) {
    parser *self = user;
    passage *made = self->made;
    if (passage_failed(made) || made->open == NO_MARK ||
        passage_mark(made, made->open)->kind < MARK_TEXT) {
        made->is_broken = true;
        return -1;
    }
    if (type == MD_SPAN_A || type == MD_SPAN_IMG) {
        leave_link(self, detail);
    } else {
        passage_close(made);
    }
    return 0;
}

static cubby_text entity_meaning(cubby_text entity) {
    static const char *const known[][2] = {{"&amp;", "&"},   {"&lt;", "<"},  {"&gt;", ">"},
                                           {"&quot;", "\""}, {"&#39;", "'"}, {"&nbsp;", "\u00a0"}};
    for (size_t i = 0; i < CUBBY_COUNT(known); i++) {
        if (cubby_text_equals(entity, known[i][0])) {
            return cubby_text_of(known[i][1]);
        }
    }
    return entity;
}

/* Outside lists and quotes a line keeps its indent, since it may be code without a fence. */
static void break_line(parser *self) {
    passage_add_words(self->made, cubby_text_of("\n"));
    passage_add_layout(self->made, self->prefix);
    self->read += strcspn(self->source.data + self->read, "\n");
    if (self->depth == 0 && self->read < self->source.size) {
        const char *line = self->source.data + ++self->read;
        passage_add_words(self->made, (cubby_text){line, strspn(line, " \t")});
    }
}

static int take_text(MD_TEXTTYPE type, const MD_CHAR *text, MD_SIZE size, void *user) {
    parser *self = user;
    begin_words(self);
    if (type == MD_TEXT_BR || type == MD_TEXT_SOFTBR) {
        break_line(self);
        return 0;
    }
    size_t offset = (uintptr_t)text - (uintptr_t)self->source.data;
    if (offset < self->source.size && offset + size > self->read) {
        self->read = offset + size;
    }
    cubby_text words = restored(self, text, size);
    passage_add_words(self->made, type == MD_TEXT_ENTITY ? entity_meaning(words) : words);
    return passage_failed(self->made) ? -1 : 0;
}

static bool parse_whole(cubby_text hidden, size_t letters, unsigned flags, passage *made) {
    parser self = {made, hidden, .words = cubby_buffer_init(hidden.size + 1024), .is_fresh = true};
    MD_PARSER calls = {0,           flags | MD_FLAG_NOHTML | MD_FLAG_STRIKETHROUGH,
                       enter_block, leave_block,
                       enter_span,  leave_span,
                       take_text};
    bool whole = md4c.parse(hidden.data, (MD_SIZE)hidden.size, &calls, &self) == 0 &&
                 !self.words.failure && !passage_failed(made) && made->depth == 0 &&
                 self.letters >= letters && cubby_text_is_utf8(cubby_buffer_text(&made->text)) &&
                 cubby_text_trim(cubby_buffer_text(&made->text)).size > 0;
    cubby_buffer_clear(&self.words);
    return whole;
}

/* A table drops the cells that its heading has no room for, so the second try is without tables. */
passage passage_parse(cubby_text source, markup_style style, bool is_literal) {
    static const unsigned tries[] = {MD_FLAG_TABLES, 0};
    CUBBY_AUTO_BUFFER cubby_buffer hidden = cubby_buffer_init(2 * MAX_PARSED_BYTES);
    if (!is_literal && style != MARKUP_AS_WRITTEN && source.size <= MAX_PARSED_BYTES &&
        load_md4c()) {
        literals_hide(source, &hidden);
    }
    for (size_t i = 0; i < CUBBY_COUNT(tries) && hidden.size > 0 && !hidden.failure; i++) {
        passage made = passage_init(style, source.size);
        if (parse_whole(cubby_buffer_text(&hidden), count_letters(source), tries[i], &made)) {
            return made;
        }
        passage_clear(&made);
    }
    passage written = passage_init(style, source.size);
    passage_add_words(&written, source);
    return written;
}
