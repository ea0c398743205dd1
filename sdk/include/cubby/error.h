/* Errors. A call that can fail returns 0 or a negative code, and fills a caller-owned error. */
#ifndef CUBBY_ERROR_H
#define CUBBY_ERROR_H

/* Append only: plugins built against an older SDK hold these numbers. */
#define CUBBY_CODES(X)                        \
    X(CUBBY_CANCELLED, -1, "cancelled")       \
    X(CUBBY_TIMED_OUT, -2, "timed_out")       \
    X(CUBBY_DISCONNECTED, -3, "disconnected") \
    X(CUBBY_BUSY, -4, "busy")                 \
    X(CUBBY_TOO_LARGE, -5, "too_large")       \
    X(CUBBY_REMOTE, -6, "remote")             \
    X(CUBBY_INVALID, -7, "invalid")           \
    X(CUBBY_NOT_FOUND, -8, "not_found")       \
    X(CUBBY_EXISTS, -9, "exists")             \
    X(CUBBY_DENIED, -10, "denied")            \
    X(CUBBY_LIMIT, -11, "limit")              \
    X(CUBBY_UNAVAILABLE, -12, "unavailable")  \
    X(CUBBY_NO_MEMORY, -13, "no_memory")      \
    X(CUBBY_SYSTEM, -14, "system")

#define CUBBY_CODE_ENUMERATOR(name, number, text) name = (number),
enum {
    CUBBY_CODES(CUBBY_CODE_ENUMERATOR)
};
#undef CUBBY_CODE_ENUMERATOR

#define CUBBY_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef struct cubby_error {
    int code;
    char message[1024]; /* Valid UTF-8, cut to fit. */
} cubby_error;

/* Fills `error`, which may be NULL, and returns `code`. Arguments may point into `error`. */
int cubby_fail(cubby_error *error, int code, const char *format, ...) CUBBY_PRINTF(3, 4);

/* The same, with the code chosen from errno, and ": " and errno's text appended. */
int cubby_fail_errno(cubby_error *error, const char *format, ...) CUBBY_PRINTF(2, 3);

/* Fails with CUBBY_NO_MEMORY. */
int cubby_fail_memory(cubby_error *error);

/* Puts context and ": " before the message of a filled error (never NULL); returns its code. */
int cubby_error_prefix(cubby_error *error, const char *format, ...) CUBBY_PRINTF(2, 3);

/* A code's stable name, such as "timed_out", and back. An unknown name gives CUBBY_REMOTE. */
const char *cubby_code_name(int code);
int cubby_code_from_name(const char *name);

/* Returns from the calling function if `call` gives a negative code. */
#define CUBBY_TRY(call)            \
    do {                           \
        int cubby_tried_ = (call); \
        if (cubby_tried_ < 0) {    \
            return cubby_tried_;   \
        }                          \
    } while (0)

#endif
