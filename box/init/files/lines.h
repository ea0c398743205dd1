/* A file's lines as UTF-8, in bounded memory. */
#ifndef BOX_INIT_FILES_LINES_H
#define BOX_INIT_FILES_LINES_H

#include "box/init/files/charset.h"

typedef struct line_reader {
    int fd; /* Borrowed. */
    charset charset;
    conversion conversion;
    cubby_buffer held;
    off_t offset; /* In the file, if it is not converted. */
    size_t start; /* Of the next line in `held`. */
    bool ended;
    bool cut;       /* The last line is over 4 MiB, and the next call gives more of it. */
    int64_t number; /* Of the last line, from 1. */
} line_reader;

#define LINE_READER_NONE ((line_reader){.conversion = CONVERSION_NONE})
#define AUTO_LINE_READER CUBBY_CLEANUP(line_reader_clear)
void line_reader_clear(line_reader *reader);

/* Reads the file's start into `held`, in the charset of its mark or else the stated one. */
int line_reader_init(line_reader *reader, int fd, charset stated, cubby_error *error);

/* Gives 1 with a line, valid until the next call, or 0 at the end. A line has neither its ending
 * nor the file's byte order mark. */
int line_reader_next(line_reader *reader, cubby_text *line, cubby_error *error);

typedef enum text_kind {
    TEXT_ASCII,
    TEXT_UTF8,
    TEXT_OTHER,
} text_kind;

/* Reads a whole file, and gives the text_kind of its lines. Fails if they do not convert. */
int lines_kind(int fd, charset stated, cubby_error *error);

#endif
