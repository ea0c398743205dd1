/* Escaping what a terminal would obey instead of showing. */
#include "system/terminal_text.h"

void terminal_text_append(cubby_buffer *out, cubby_text text, bool keep_lines) {
    while (text.size > 0) {
        const char *from = text.data;
        uint32_t c = cubby_text_next(&text);
        bool kept = keep_lines && (c == '\n' || c == '\t');
        if ((c < ' ' && !kept) || (c >= 0x7F && c < 0xA0)) {
            cubby_buffer_printf(out, "\\x%02x", c);
        } else if ((c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069)) {
            cubby_buffer_printf(out, "\\u%04x", c);
        } else {
            cubby_buffer_append_utf8(out, (cubby_text){from, (size_t)(text.data - from)});
        }
    }
}

cubby_value *terminal_text_size(int64_t bytes) {
    if (bytes < 1024) {
        return bytes < 0 ? cubby_string("-") : cubby_string_printf("%lld B", (long long)bytes);
    }
    double size = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; size >= 1024; unit++) {
        size /= 1024;
    }
    return cubby_string_printf("%.1f %ciB", size, *unit);
}
