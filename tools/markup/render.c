/* A part of a passage as HTML or as spans. A mark that began before the part opens at its start,
 * and one that goes on after it closes at its end. */
#include "tools/markup/passage.h"

#include <string.h>
#include <sys/param.h>

static const struct {
    const char *tag, *span;
} forms[] = {
    [MARK_PARAGRAPH] = {"p"},
    [MARK_HEADING] = {NULL, "bold"},
    [MARK_QUOTE] = {"blockquote", "quote"},
    [MARK_BULLETS] = {"ul"},
    [MARK_ITEM] = {"li"},
    [MARK_CODE_BLOCK] = {NULL, "code_block"},
    [MARK_TABLE] = {"table"},
    [MARK_ROW] = {"tr"},
    [MARK_HEAD_CELL] = {"th"},
    [MARK_CELL] = {"td"},
    [MARK_BOLD] = {"strong", "bold"},
    [MARK_ITALIC] = {"em", "italic"},
    [MARK_STRIKE] = {"del", "strike"},
    [MARK_CODE] = {"code", "code"},
    [MARK_LINK] = {NULL, "link"},
};

/* The marks that touch a part, in the order in which they open. */
typedef struct part {
    const passage *whole;
    size_t start, end;
    uint32_t earlier[MAX_MARK_DEPTH + 1]; /* Those that began before it, the innermost first. */
    size_t earlier_count;
    uint32_t next;
} part;

uint32_t passage_find(const passage *self, size_t start) {
    uint32_t low = 0, high = passage_count(self);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (passage_mark(self, middle)->start < start) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static part part_of(const passage *whole, size_t start, size_t end) {
    part self = {whole, start, end, .next = passage_find(whole, start)};
    for (uint32_t at = self.next ? self.next - 1 : NO_MARK; at != NO_MARK;
         at = passage_mark(whole, at)->parent) {
        if (passage_mark(whole, at)->end > start) {
            self.earlier[self.earlier_count++] = at;
        }
    }
    return self;
}

static const mark *next_mark(part *self) {
    if (self->earlier_count > 0) {
        return passage_mark(self->whole, self->earlier[--self->earlier_count]);
    }
    bool has_more = self->next < passage_count(self->whole) &&
                    passage_mark(self->whole, self->next)->start < self->end;
    return has_more ? passage_mark(self->whole, self->next++) : NULL;
}

static int64_t units_between(const passage *whole, size_t start, size_t end) {
    return (int64_t)markup_measure((cubby_text){whole->text.data + start, end - start},
                                   (markup_limits){0});
}

/* No span is put inside another of its kind, which platforms refuse for quotes. */
static bool render_spans(part *self, size_t max, cubby_value **markup) {
    CUBBY_AUTO_VALUE cubby_value *spans = cubby_array();
    size_t ends[CUBBY_COUNT(forms)] = {0}, at = self->start;
    int64_t offset = 0;
    for (const mark *one; (one = next_mark(self));) {
        mark_kind kind = one->kind == MARK_HEADING ? MARK_BOLD : one->kind;
        size_t start = MAX(one->start, self->start), end = MIN(one->end, self->end);
        if (!forms[kind].span || start < ends[kind]) {
            continue;
        }
        if (cubby_count(spans) == max) {
            return false;
        }
        ends[kind] = end;
        offset += units_between(self->whole, at, start);
        at = start;
        const char *detail = passage_detail(self->whole, one);
        cubby_array_push_take(
            spans,
            CUBBY_OBJECT_OF(
                {"kind", cubby_string(forms[kind].span)}, {"offset", cubby_int(offset)},
                {"length", cubby_int(units_between(self->whole, start, end))},
                {kind == MARK_LINK ? "url" : "language", detail ? cubby_string(detail) : NULL}));
    }
    *markup = cubby_count(spans) > 0 ? CUBBY_MOVE(spans) : NULL;
    return true;
}

typedef struct html_writer {
    const passage *whole;
    cubby_buffer out;
    size_t at, end; /* In the text. */
    struct {
        const mark *mark;
        uint32_t next_number; /* Of a numbered list, once an item has opened its tag. */
    } open[MAX_MARK_DEPTH + 1];
    size_t depth;
} html_writer;

static void append_escaped(cubby_buffer *out, cubby_text text, bool breaks_lines) {
    static const char *const escapes[] = {"&amp;", "&lt;", "&gt;", "&quot;", "<br>"};
    const char *special = breaks_lines ? "&<>\"\n" : "&<>\"";
    size_t plain = 0;
    for (size_t i = 0; i < text.size && !out->failure; i++) {
        const char *found = strchr(special, text.data[i]);
        if (found) {
            cubby_buffer_append(out, text.data + plain, i - plain);
            cubby_buffer_append_string(out, escapes[found - special]);
            plain = i + 1;
        }
    }
    cubby_buffer_append(out, text.data + plain, text.size - plain);
}

static void write_until(html_writer *self, size_t end) {
    mark_kind kind = self->depth ? self->open[self->depth - 1].mark->kind : MARK_TEXT;
    end = MAX(self->at, MIN(end, self->end));
    if (kind != MARK_LAYOUT) {
        append_escaped(&self->out, (cubby_text){self->whole->text.data + self->at, end - self->at},
                       kind != MARK_CODE_BLOCK);
    }
    self->at = end;
}

/* Only a list can have a number, so an item that does not follow the last begins a new one. */
static void number_item(html_writer *self, const mark *item) {
    uint32_t *next = &self->open[self->depth - 1].next_number;
    if (!*next || *next != item->number) {
        cubby_buffer_append_string(&self->out, *next ? "</ol>" : "");
        cubby_buffer_printf(&self->out, item->number == 1 ? "<ol>" : "<ol start=\"%u\">",
                            item->number);
    }
    *next = item->number + 1;
}

static void open_tag(html_writer *self, const mark *one) {
    cubby_buffer *out = &self->out;
    const char *detail = passage_detail(self->whole, one);
    if (one->kind == MARK_ITEM && self->open[self->depth - 1].mark->kind == MARK_NUMBERS) {
        number_item(self, one);
    }
    if (forms[one->kind].tag) {
        cubby_buffer_printf(out, "<%s>", forms[one->kind].tag);
    } else if (one->kind == MARK_HEADING) {
        cubby_buffer_printf(out, "<h%u>", one->number);
    } else if (one->kind == MARK_RULE) {
        cubby_buffer_append_string(out, "<hr>");
    } else if (one->kind == MARK_CODE_BLOCK) {
        cubby_buffer_printf(out, detail ? "<pre><code class=\"language-%s\">" : "<pre><code>",
                            detail);
    } else if (one->kind == MARK_LINK) {
        cubby_buffer_append_string(out, "<a href=\"");
        append_escaped(out, cubby_text_of(detail), false);
        cubby_buffer_append_string(out, "\">");
    }
    self->open[self->depth].mark = one;
    self->open[self->depth++].next_number = 0;
}

static void close_tag(html_writer *self) {
    const mark *one = self->open[self->depth - 1].mark;
    write_until(self, one->end);
    bool is_numbered = self->open[--self->depth].next_number > 0;
    const char *tag = one->kind == MARK_LINK ? "a" : is_numbered ? "ol" : forms[one->kind].tag;
    if (tag) {
        cubby_buffer_printf(&self->out, "</%s>", tag);
    } else if (one->kind == MARK_HEADING) {
        cubby_buffer_printf(&self->out, "</h%u>", one->number);
    } else if (one->kind == MARK_CODE_BLOCK) {
        cubby_buffer_append_string(&self->out, "</code></pre>");
    }
}

static bool has_markup(part copy) {
    for (const mark *one; (one = next_mark(&copy));) {
        if (one->kind != MARK_LAYOUT && one->kind != MARK_PARAGRAPH && one->kind != MARK_TEXT) {
            return true;
        }
    }
    return false;
}

static bool render_html(part *self, size_t max, cubby_value **markup) {
    html_writer writer = {self->whole, cubby_buffer_init(max), self->start, self->end};
    for (const mark *one; !writer.out.failure && (one = next_mark(self));) {
        while (writer.depth > 0 && writer.open[writer.depth - 1].mark->end <= one->start) {
            close_tag(&writer);
        }
        write_until(&writer, one->start);
        open_tag(&writer, one);
    }
    while (writer.depth > 0) {
        close_tag(&writer);
    }
    write_until(&writer, self->end);
    bool fits = !writer.out.failure;
    *markup = fits ? cubby_string_take(&writer.out) : NULL;
    cubby_buffer_clear(&writer.out);
    return fits;
}

bool passage_render(const passage *self, size_t start, size_t end, size_t max,
                    cubby_value **markup) {
    part some = part_of(self, start, end);
    if (self->style == MARKUP_SPANS) {
        return render_spans(&some, max, markup);
    }
    return self->style != MARKUP_HTML || !has_markup(some) || render_html(&some, max, markup);
}
