/* A growing run of bytes, born with a maximum. The first failure sticks and later appends do
 * nothing, so a builder checks once, at the end. One thread at a time. */
#ifndef CUBBY_BUFFER_H
#define CUBBY_BUFFER_H

#include <cubby/cleanup.h>
#include <cubby/error.h>
#include <cubby/text.h>
#include <stdarg.h>

typedef struct cubby_buffer {
    char *data; /* From malloc. NULL until the first append, then always followed by a NUL. */
    size_t size;
    size_t capacity;
    size_t max_bytes;
    int failure; /* 0, CUBBY_TOO_LARGE or CUBBY_NO_MEMORY. */
} cubby_buffer;

/* CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(4096); */
#define CUBBY_AUTO_BUFFER CUBBY_CLEANUP(cubby_buffer_clear)
cubby_buffer cubby_buffer_init(size_t max_bytes);

/* Frees the bytes and forgets a failure. The buffer can be used again. */
void cubby_buffer_clear(cubby_buffer *buffer);

/* Each returns the buffer's failure, or 0. */
int cubby_buffer_append(cubby_buffer *buffer, const void *data, size_t size);
int cubby_buffer_append_text(cubby_buffer *buffer, cubby_text text);
int cubby_buffer_append_string(cubby_buffer *buffer, const char *string);
int cubby_buffer_printf(cubby_buffer *buffer, const char *format, ...) CUBBY_PRINTF(2, 3);
int cubby_buffer_vprintf(cubby_buffer *buffer, const char *format, va_list arguments)
    CUBBY_PRINTF(2, 0);

/* Appends text with broken UTF-8 replaced by U+FFFD. */
int cubby_buffer_append_utf8(cubby_buffer *buffer, cubby_text text);

/* Appends text as one single-quoted word for a POSIX shell. */
int cubby_buffer_append_quoted(cubby_buffer *buffer, cubby_text text);

/* Grows by `size` bytes and gives them to be filled, or NULL on failure. */
char *cubby_buffer_extend(cubby_buffer *buffer, size_t size);

/* Keeps the first `size` bytes; removes the first `size` bytes. */
void cubby_buffer_truncate(cubby_buffer *buffer, size_t size);
void cubby_buffer_consume(cubby_buffer *buffer, size_t size);

/* The contents, NUL-terminated and never NULL, until the next change. */
cubby_text cubby_buffer_text(const cubby_buffer *buffer);

/* Turns a failure into an error that names `what` and the limit. */
int cubby_buffer_check(const cubby_buffer *buffer, const char *what, cubby_error *error);

#endif
