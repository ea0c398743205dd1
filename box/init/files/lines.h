/* A file's lines, in bounded memory. */
#ifndef BOX_INIT_FILES_LINES_H
#define BOX_INIT_FILES_LINES_H

#include <cubby/buffer.h>

typedef struct line_reader {
    int fd; /* Borrowed. */
    cubby_buffer held;
    size_t start; /* Of the next line in `held`. */
    bool ended;
    bool cut;       /* The last line was over 4 MiB, and only its start was given. */
    int64_t number; /* Of the last line, from 1. */
} line_reader;

#define AUTO_LINE_READER CUBBY_CLEANUP(line_reader_clear)
void line_reader_clear(line_reader *reader);

/* Reads the file's start into `held`. */
int line_reader_init(line_reader *reader, int fd, cubby_error *error);

/* Gives 1 with a line, valid until the next call, or 0 at the end. A line has neither its ending
 * nor the file's byte order mark. */
int line_reader_next(line_reader *reader, cubby_text *line, cubby_error *error);

#endif
