/* Columns, by the width that the C library gives each character. */
#include "system/terminal_table.h"

#include <assert.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

static int width_of(cubby_text text) {
    int width = 0;
    while (text.size > 0) {
        int columns = wcwidth((wchar_t)cubby_text_next(&text));
        width += columns < 0 ? 1 : columns;
    }
    return width;
}

static void append_cells(cubby_buffer *out, const cubby_value *cells, const char *sides) {
    size_t columns = strlen(sides);
    assert(columns > 0 && columns <= TABLE_MAX_COLUMNS);
    int widths[TABLE_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < cubby_count(cells); i++) {
        int width = width_of(cubby_as_text(cubby_at(cells, i)));
        widths[i % columns] = width > widths[i % columns] ? width : widths[i % columns];
    }
    for (size_t i = 0; i < cubby_count(cells); i++) {
        cubby_text cell = cubby_as_text(cubby_at(cells, i));
        bool is_last = i % columns == columns - 1, is_right = sides[i % columns] == 'r';
        int room = widths[i % columns] - width_of(cell);
        cubby_buffer_printf(out, "%*s%s%*s%s", is_right ? room : 0, "", cell.data,
                            is_right || is_last ? 0 : room, "", is_last ? "\n" : "  ");
    }
}

void terminal_table_append(cubby_buffer *out, const cubby_value *cells, const char *sides) {
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    append_cells(out, cells, sides);
    uselocale(before);
    if (utf8) {
        freelocale(utf8);
    }
}
