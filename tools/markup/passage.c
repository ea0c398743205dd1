/* Building a passage. */
#include "tools/markup/passage.h"

#include <ctype.h>
#include <string.h>

#define MAX_GROWTH 8 /* By indents, bullets and padding. */
#define MAX_ADDRESS_LOOK_BACK 256

passage passage_init(markup_style style, size_t source_bytes) {
    size_t room = source_bytes + 1024;
    return (passage){style, cubby_buffer_init(MAX_GROWTH * room),
                     cubby_buffer_init(2 * room * sizeof(mark)), cubby_buffer_init(2 * room),
                     NO_MARK};
}

void passage_clear(passage *self) {
    cubby_buffer_clear(&self->text);
    cubby_buffer_clear(&self->marks);
    cubby_buffer_clear(&self->details);
}

bool passage_failed(const passage *self) {
    return self->is_broken || self->text.failure || self->marks.failure || self->details.failure;
}

uint32_t passage_count(const passage *self) {
    return (uint32_t)(self->marks.size / sizeof(mark));
}

mark *passage_mark(const passage *self, uint32_t index) {
    return (mark *)self->marks.data + index;
}

const char *passage_detail(const passage *self, const mark *one) {
    return one->detail == NO_MARK ? NULL : self->details.data + one->detail;
}

bool passage_is_within(const passage *self, mark_kind kind) {
    for (uint32_t at = self->open; at != NO_MARK; at = passage_mark(self, at)->parent) {
        if (passage_mark(self, at)->kind == kind) {
            return true;
        }
    }
    return false;
}

void passage_open(passage *self, mark_kind kind, uint32_t number, const char *detail) {
    uint32_t at = (uint32_t)self->text.size;
    mark one = {kind, at, at, self->open, number, detail ? (uint32_t)self->details.size : NO_MARK};
    if (detail) {
        cubby_buffer_append(&self->details, detail, strlen(detail) + 1);
    }
    self->is_broken |= ++self->depth > MAX_MARK_DEPTH;
    if (!passage_failed(self) && cubby_buffer_append(&self->marks, &one, sizeof one) == 0) {
        self->open = passage_count(self) - 1;
    }
}

void passage_close(passage *self) {
    if (passage_failed(self)) {
        return;
    }
    uint32_t index = self->open;
    mark *one = passage_mark(self, index);
    one->end = (uint32_t)self->text.size;
    self->open = one->parent;
    self->depth--;
    if (one->start == one->end) {
        cubby_buffer_truncate(&self->marks, index * sizeof(mark));
    }
}

static bool is_name_character(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

/* As in https://example.org/@name */
static bool is_in_address(cubby_text text, size_t at) {
    size_t start = at;
    while (start > 0 && at - start < MAX_ADDRESS_LOOK_BACK &&
           isgraph((unsigned char)text.data[start - 1])) {
        start--;
    }
    const char *scheme = memmem(text.data + start, at - start, "://", 3);
    return scheme && text.data[at - 1] == '/' &&
           memchr(scheme, '.', (size_t)(text.data + at - scheme));
}

bool begins_mention(cubby_text text, size_t at) {
    return text.data[at] == '@' && (at == 0 || !is_name_character(text.data[at - 1])) &&
           (at + 1 == text.size || is_name_character(text.data[at + 1])) &&
           !is_in_address(text, at);
}

/* A platform with spans finds mentions in the text by itself, but not in code or a link. */
void passage_add_words(passage *self, cubby_text words) {
    size_t at = self->text.size;
    cubby_buffer_append_text(&self->text, words);
    if (self->style != MARKUP_SPANS || passage_is_within(self, MARK_CODE) ||
        passage_is_within(self, MARK_CODE_BLOCK) || passage_is_within(self, MARK_LINK)) {
        return;
    }
    cubby_text text = cubby_buffer_text(&self->text);
    for (; at < text.size && !passage_failed(self); at++) {
        if (begins_mention(text, at)) {
            size_t end = at + 1;
            while (end < text.size && is_name_character(text.data[end])) {
                end++;
            }
            mark name = {MARK_CODE, (uint32_t)at, (uint32_t)end, self->open, .detail = NO_MARK};
            cubby_buffer_append(&self->marks, &name, sizeof name);
        }
    }
}

void passage_add_layout(passage *self, const char *layout) {
    passage_open(self, MARK_LAYOUT, 0, NULL);
    cubby_buffer_append_string(&self->text, layout);
    passage_close(self);
}
