/* Filling errors, and the names of their codes. */
#include <cubby/buffer.h>
#include <stdio.h>
#include <string.h>

#define CODE_ROW(name, number, text) {name, text},
static const struct {
    int code;
    const char *name;
} code_names[] = {CUBBY_CODES(CODE_ROW)};

/* Formats "MESSAGE" or "MESSAGE: CAUSE", and stores as much as fits, as whole UTF-8. */
CUBBY_PRINTF(4, 0)
static int fill(cubby_error *error, int code, const char *cause, const char *format,
                va_list arguments) {
    if (error == NULL) {
        return code;
    }
    char raw[2 * sizeof error->message];
    int length = vsnprintf(raw, sizeof raw, format, arguments);
    if (cause != NULL && length >= 0) {
        /* A long path must not push out the cause. */
        size_t wanted = strnlen(cause, sizeof error->message / 2) + 3;
        size_t at = cubby_text_head_bytes(cubby_text_of(raw), sizeof error->message - wanted).size;
        (void)snprintf(raw + at, sizeof raw - at, ": %s", cause);
    }
    size_t used = 0;
    for (cubby_text rest = cubby_text_of(length < 0 ? "" : raw); rest.size > 0;) {
        const char *from = rest.data;
        bool broken = cubby_text_next(&rest) == CUBBY_REPLACEMENT_CHARACTER;
        size_t size = broken ? 3 : (size_t)(rest.data - from);
        if (used + size >= sizeof error->message) {
            break;
        }
        memcpy(error->message + used, broken ? "\xEF\xBF\xBD" : from, size);
        used += size;
    }
    error->message[used] = '\0';
    error->code = code;
    return code;
}

int cubby_fail(cubby_error *error, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fill(error, code, NULL, format, arguments);
    va_end(arguments);
    return code;
}

static int code_from_errno(int number) {
    switch (number) {
    case ENOENT:
        return CUBBY_NOT_FOUND;
    case EEXIST:
        return CUBBY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS:
        return CUBBY_DENIED;
    case ENOMEM:
        return CUBBY_NO_MEMORY;
    case EPIPE:
    case ECONNRESET:
    case ECONNREFUSED:
        return CUBBY_DISCONNECTED;
    case ETIMEDOUT:
        return CUBBY_TIMED_OUT;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return CUBBY_LIMIT;
    default:
        return CUBBY_SYSTEM;
    }
}

int cubby_fail_errno(cubby_error *error, const char *format, ...) {
    int number = errno;
    char scratch[128];
    va_list arguments;
    va_start(arguments, format);
    int code = fill(error, code_from_errno(number), strerror_r(number, scratch, sizeof scratch),
                    format, arguments);
    va_end(arguments);
    errno = number;
    return code;
}

int cubby_fail_memory(cubby_error *error) {
    return cubby_fail(error, CUBBY_NO_MEMORY, "out of memory");
}

int cubby_error_prefix(cubby_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int code = fill(error, error->code, error->message, format, arguments);
    va_end(arguments);
    return code;
}

const char *cubby_code_name(int code) {
    for (size_t i = 0; i < CUBBY_COUNT(code_names); i++) {
        if (code_names[i].code == code) {
            return code_names[i].name;
        }
    }
    return code < 0 ? "unknown" : "ok";
}

int cubby_code_from_name(const char *name) {
    for (size_t i = 0; name != NULL && i < CUBBY_COUNT(code_names); i++) {
        if (strcmp(code_names[i].name, name) == 0) {
            return code_names[i].code;
        }
    }
    return CUBBY_REMOTE;
}
