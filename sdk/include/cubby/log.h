/* One line to stderr, in one write, with control characters escaped. Any thread. */
#ifndef CUBBY_LOG_H
#define CUBBY_LOG_H

#include <cubby/error.h>

typedef enum cubby_log_level {
    CUBBY_LOG_DEBUG,
    CUBBY_LOG_INFO,
    CUBBY_LOG_WARNING,
    CUBBY_LOG_ERROR,
} cubby_log_level;

/* Lines below the level named in CUBBY_LOG (debug, info, warning, error, off) are dropped. The
 * default is info. */
void cubby_log(cubby_log_level level, const char *format, ...) CUBBY_PRINTF(2, 3);

#endif
