/* Splitting a file into lines as it is read. */
#include "box/init/files/lines.h"

#include "box/init/files/wire.h"

#define STEP_BYTES ((size_t)64 << 10)
#define MAX_LINE_BYTES ((size_t)FILE_WIRE_MAX_TEXT_BYTES)

void line_reader_clear(line_reader *reader) {
    cubby_buffer_clear(&reader->held);
}

static int read_more(line_reader *reader, cubby_error *error) {
    if (reader->start > 0) {
        cubby_buffer_consume(&reader->held, reader->start);
        reader->start = 0;
    }
    size_t before = reader->held.size;
    char *room = cubby_buffer_extend(&reader->held, STEP_BYTES);
    CUBBY_TRY(cubby_buffer_check(&reader->held, "a line", error));
    ssize_t count = read(reader->fd, room, STEP_BYTES);
    if (count < 0) {
        return cubby_fail_errno(error, "cannot read the file");
    }
    cubby_buffer_truncate(&reader->held, before + (size_t)count);
    reader->ended = count == 0;
    return 0;
}

int line_reader_init(line_reader *reader, int fd, cubby_error *error) {
    *reader = (line_reader){fd, cubby_buffer_init(MAX_LINE_BYTES + 2 * STEP_BYTES)};
    CUBBY_TRY(read_more(reader, error));
    cubby_text head = cubby_buffer_text(&reader->held);
    reader->start = head.size - cubby_text_skip_bom(head).size;
    return 0;
}

/* Gives the bytes up to the next newline, or as many as a line may have. */
static int next_piece(line_reader *reader, cubby_text *piece, cubby_error *error) {
    for (size_t searched = 0;;) {
        *piece = (cubby_text){reader->held.data + reader->start, reader->held.size - reader->start};
        const char *newline = memchr(piece->data + searched, '\n', piece->size - searched);
        reader->cut = !newline && piece->size > MAX_LINE_BYTES;
        if (newline) {
            piece->size = (size_t)(newline - piece->data);
            reader->start += piece->size + 1;
            piece->size -= cubby_text_ends_with(*piece, "\r");
            return 1;
        }
        if (reader->ended || reader->cut) {
            reader->start += piece->size;
            return piece->size > 0;
        }
        searched = piece->size;
        CUBBY_TRY(read_more(reader, error));
    }
}

int line_reader_next(line_reader *reader, cubby_text *line, cubby_error *error) {
    while (reader->cut) {
        CUBBY_TRY(next_piece(reader, line, error));
    }
    reader->number++;
    return next_piece(reader, line, error);
}
