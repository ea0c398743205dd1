/* Text that is not plain UTF-8. The box's `iconv` program converts it: a static program cannot load
 * the C library's converters, and the service must not parse users' files. */
#ifndef BOX_INIT_FILES_CHARSET_H
#define BOX_INIT_FILES_CHARSET_H

#include <cubby/buffer.h>
#include <sys/types.h>

#define CHARSET_UTF8_MARK "\xEF\xBB\xBF"
#define CHARSET_ADVICE "Give its charset, such as GBK, CP932, CP1252 or UTF-16LE"

typedef struct charset {
    const char *name; /* As iconv has it; NULL for UTF-8. */
    bool marked;      /* The file begins with a byte order mark, which converts as any character. */
    bool known;       /* It is marked, or the caller has stated it. */
} charset;

/* Checks what a caller states: a name, or "" for none. It is borrowed. */
int charset_named(const char *name, charset *stated, cubby_error *error);

/* The charset of a file that begins with `head`: that of its mark, else the stated one. */
charset charset_of(cubby_text head, charset stated);

/* A file on its way to UTF-8. */
typedef struct conversion {
    int fd; /* To read from. */
    pid_t pid;
} conversion;

#define CONVERSION_NONE ((struct conversion){-1, -1})
void conversion_clear(conversion *conversion);
int conversion_start(conversion *conversion, charset charset, int file_fd, cubby_error *error);

/* Once `fd` has ended: fails if that was not the file's end. */
int conversion_finish(conversion *conversion, charset charset, cubby_error *error);

/* These append, and fail rather than replace or drop a character. */
int charset_decode(charset charset, cubby_text bytes, cubby_buffer *text, cubby_error *error);
int charset_encode(charset charset, cubby_text text, cubby_buffer *bytes, cubby_error *error);

bool text_is_ascii(cubby_text text);

#endif
