/* Splitting a file into lines as it is read. */
#include "box/init/files/lines.h"

#include "box/init/files/wire.h"

#define STEP_BYTES ((size_t)64 << 10)
#define MAX_LINE_BYTES ((size_t)FILE_WIRE_MAX_TEXT_BYTES)

void line_reader_clear(line_reader *reader) {
    cubby_buffer_clear(&reader->held);
    conversion_clear(&reader->conversion);
}

static int read_more(line_reader *reader, cubby_error *error) {
    if (reader->start > 0) {
        cubby_buffer_consume(&reader->held, reader->start);
        reader->start = 0;
    }
    size_t before = reader->held.size;
    char *room = cubby_buffer_extend(&reader->held, STEP_BYTES);
    CUBBY_TRY(cubby_buffer_check(&reader->held, "a line", error));
    ssize_t count = reader->charset.name ? read(reader->conversion.fd, room, STEP_BYTES)
                                         : pread(reader->fd, room, STEP_BYTES, reader->offset);
    if (count < 0) {
        return cubby_fail_errno(error, "cannot read the file");
    }
    cubby_buffer_truncate(&reader->held, before + (size_t)count);
    reader->offset += count;
    reader->ended = count == 0;
    return reader->ended && reader->charset.name
               ? conversion_finish(&reader->conversion, reader->charset, error)
               : 0;
}

int line_reader_init(line_reader *reader, int fd, charset stated, cubby_error *error) {
    *reader =
        (line_reader){fd, {0}, CONVERSION_NONE, cubby_buffer_init(MAX_LINE_BYTES + 2 * STEP_BYTES)};
    CUBBY_TRY(read_more(reader, error));
    reader->charset = charset_of(cubby_buffer_text(&reader->held), stated);
    if (reader->charset.name) {
        cubby_buffer_truncate(&reader->held, 0);
        CUBBY_TRY(conversion_start(&reader->conversion, reader->charset, fd, error));
        CUBBY_TRY(read_more(reader, error));
    }
    cubby_text head = cubby_buffer_text(&reader->held);
    reader->start = head.size - cubby_text_skip_bom(head).size;
    return 0;
}

int line_reader_next(line_reader *reader, cubby_text *line, cubby_error *error) {
    reader->number += !reader->cut;
    for (size_t searched = 0;;) {
        *line = (cubby_text){reader->held.data + reader->start, reader->held.size - reader->start};
        const char *newline = memchr(line->data + searched, '\n', line->size - searched);
        reader->cut = !newline && line->size > MAX_LINE_BYTES;
        if (newline) {
            line->size = (size_t)(newline - line->data);
            reader->start += line->size + 1;
            line->size -= cubby_text_ends_with(*line, "\r");
            return 1;
        }
        if (reader->ended || reader->cut) {
            *line = reader->cut ? cubby_text_whole_chars(*line) : *line;
            reader->start += line->size;
            return line->size > 0;
        }
        searched = line->size;
        CUBBY_TRY(read_more(reader, error));
    }
}

int lines_kind(int fd, charset stated, cubby_error *error) {
    AUTO_LINE_READER line_reader reader = LINE_READER_NONE;
    CUBBY_TRY(line_reader_init(&reader, fd, stated, error));
    text_kind kind = TEXT_ASCII;
    cubby_text line;
    int more = 0;
    while (kind != TEXT_OTHER && (more = line_reader_next(&reader, &line, error)) > 0) {
        kind = text_is_ascii(line) ? kind : cubby_text_is_utf8(line) ? TEXT_UTF8 : TEXT_OTHER;
    }
    return more < 0 ? more : (int)kind;
}
