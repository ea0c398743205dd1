/* Spans have no tables. One that fits a phone becomes a block of code, where columns line up. */
#include "tools/markup/passage.h"

#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

#define MAX_WIDTH 48
#define MAX_COLUMNS (MAX_WIDTH / 3)

static size_t width_of(cubby_text text) {
    size_t width = 0;
    while (text.size > 0) {
        width += (size_t)utf8proc_charwidth((utf8proc_int32_t)cubby_text_next(&text));
    }
    return width;
}

static bool is_cell(const mark *one) {
    return one->kind == MARK_HEAD_CELL || one->kind == MARK_CELL;
}

/* Without its separator. */
static cubby_text cell_text(const passage *self, const mark *cell, bool *is_last) {
    cubby_text text = {self->text.data + cell->start, cell->end - cell->start};
    *is_last = !cubby_text_ends_with(text, CELL_SEPARATOR);
    text.size -= *is_last ? 0 : strlen(CELL_SEPARATOR);
    return text;
}

/* False if it is too wide, or has a mark whose meaning code would lose. */
static bool measure(const passage *self, uint32_t table, size_t widths[MAX_COLUMNS]) {
    size_t column = 0, total = 0;
    for (uint32_t i = table; i < passage_count(self); i++) {
        const mark *one = passage_mark(self, i);
        column = one->kind == MARK_ROW ? 0 : column;
        if (one->kind == MARK_LINK || one->kind == MARK_STRIKE ||
            (is_cell(one) && column == MAX_COLUMNS)) {
            return false;
        }
        if (is_cell(one)) {
            bool is_last;
            size_t width = width_of(cell_text(self, one, &is_last));
            widths[column] = MAX(widths[column], width);
            column++;
        }
    }
    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        total += widths[i] ? widths[i] + strlen(CELL_SEPARATOR) : 0;
    }
    return total <= MAX_WIDTH + strlen(CELL_SEPARATOR);
}

void table_align(passage *self, uint32_t table) {
    size_t widths[MAX_COLUMNS] = {0}, column = 0;
    if (!measure(self, table, widths)) {
        return;
    }
    CUBBY_AUTO_BUFFER cubby_buffer lines = cubby_buffer_init(self->text.max_bytes);
    for (uint32_t i = table; i < passage_count(self); i++) {
        const mark *one = passage_mark(self, i);
        if (one->kind == MARK_ROW) {
            cubby_buffer_append_string(&lines, lines.size > 0 ? "\n" : "");
            column = 0;
        } else if (is_cell(one)) {
            bool is_last;
            cubby_text text = cell_text(self, one, &is_last);
            cubby_buffer_append_text(&lines, text);
            if (!is_last) {
                cubby_buffer_printf(&lines, "%*s" CELL_SEPARATOR,
                                    (int)(widths[column] - width_of(text)), "");
            }
            column++;
        }
    }
    if (!lines.failure) {
        cubby_buffer_truncate(&self->text, passage_mark(self, table)->start);
        cubby_buffer_truncate(&self->marks, table * sizeof(mark));
        passage_open(self, MARK_CODE_BLOCK, 0, NULL);
        passage_add_words(self, cubby_buffer_text(&lines));
        passage_close(self);
    }
}
