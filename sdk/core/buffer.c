/* Growing byte buffers with a maximum and a failure that sticks. */
#include <cubby/buffer.h>
#include <stdio.h>
#include <string.h>

cubby_buffer cubby_buffer_init(size_t max_bytes) {
    return (cubby_buffer){.max_bytes = max_bytes < SIZE_MAX / 4 ? max_bytes : SIZE_MAX / 4};
}

void cubby_buffer_clear(cubby_buffer *buffer) {
    free(buffer->data);
    *buffer = cubby_buffer_init(buffer->max_bytes);
}

char *cubby_buffer_extend(cubby_buffer *buffer, size_t size) {
    if (buffer->failure == 0 && size > buffer->max_bytes - buffer->size) {
        buffer->failure = CUBBY_TOO_LARGE;
    }
    if (buffer->failure != 0) {
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = buffer->capacity * 2 + 64;
        capacity = capacity > buffer->max_bytes ? buffer->max_bytes + 1 : capacity;
        capacity = capacity < needed ? needed : capacity;
        char *grown = realloc(buffer->data, capacity);
        if (grown == NULL) {
            buffer->failure = CUBBY_NO_MEMORY;
            return NULL;
        }
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

int cubby_buffer_append(cubby_buffer *buffer, const void *data, size_t size) {
    char *room = cubby_buffer_extend(buffer, size);
    if (room != NULL && size > 0) {
        memcpy(room, data, size);
    }
    return buffer->failure;
}

int cubby_buffer_append_text(cubby_buffer *buffer, cubby_text text) {
    return cubby_buffer_append(buffer, text.data, text.size);
}

int cubby_buffer_append_string(cubby_buffer *buffer, const char *string) {
    return cubby_buffer_append_text(buffer, cubby_text_of(string));
}

int cubby_buffer_vprintf(cubby_buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *room = cubby_buffer_extend(buffer, size);
    if (room != NULL) {
        (void)vsnprintf(room, size + 1, format, arguments);
    }
    return buffer->failure;
}

int cubby_buffer_printf(cubby_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
    return buffer->failure;
}

int cubby_buffer_append_utf8(cubby_buffer *buffer, cubby_text text) {
    if (cubby_text_is_utf8(text)) {
        return cubby_buffer_append_text(buffer, text);
    }
    const char *pending = text.data;
    while (text.size > 0) {
        const char *at = text.data;
        if (cubby_text_next(&text) == CUBBY_REPLACEMENT_CHARACTER) {
            cubby_buffer_append(buffer, pending, (size_t)(at - pending));
            cubby_buffer_append(buffer, "\xEF\xBF\xBD", 3);
            pending = text.data;
        }
    }
    return cubby_buffer_append(buffer, pending, (size_t)(text.data - pending));
}

int cubby_buffer_append_quoted(cubby_buffer *buffer, cubby_text text) {
    cubby_buffer_append(buffer, "'", 1);
    for (const char *quote; text.size > 0 && (quote = memchr(text.data, '\'', text.size));) {
        size_t before = (size_t)(quote - text.data);
        cubby_buffer_append(buffer, text.data, before);
        cubby_buffer_append_string(buffer, "'\\''");
        text = (cubby_text){quote + 1, text.size - before - 1};
    }
    cubby_buffer_append_text(buffer, text);
    return cubby_buffer_append(buffer, "'", 1);
}

void cubby_buffer_truncate(cubby_buffer *buffer, size_t size) {
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

void cubby_buffer_consume(cubby_buffer *buffer, size_t size) {
    size_t kept = size < buffer->size ? buffer->size - size : 0;
    if (kept > 0 && size > 0) {
        memmove(buffer->data, buffer->data + size, kept);
    }
    cubby_buffer_truncate(buffer, kept);
}

cubby_text cubby_buffer_text(const cubby_buffer *buffer) {
    return (cubby_text){buffer->data == NULL ? "" : buffer->data, buffer->size};
}

int cubby_buffer_check(const cubby_buffer *buffer, const char *what, cubby_error *error) {
    if (buffer->failure == CUBBY_TOO_LARGE) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "%s is over the limit of %zu bytes", what,
                          buffer->max_bytes);
    }
    return buffer->failure == 0 ? 0 : cubby_fail_memory(error);
}
