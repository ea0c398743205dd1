/* Log lines on stderr. */
#include <cubby/cleanup.h>
#include <cubby/log.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const level_names[] = {"debug", "info", "warning", "error", "off"};

static size_t lowest_level(void) {
    const char *wanted = getenv("CUBBY_LOG");
    for (size_t i = 0; wanted != NULL && i < CUBBY_COUNT(level_names); i++) {
        if (strcmp(wanted, level_names[i]) == 0) {
            return i;
        }
    }
    return CUBBY_LOG_INFO;
}

void cubby_log(cubby_log_level level, const char *format, ...) {
    if ((size_t)level < lowest_level()) {
        return;
    }
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char line[4096];
    size_t used = (size_t)snprintf(line, sizeof line, "cubby: %s: ", level_names[level]);
    for (const char *c = text; *c != '\0' && used + 6 < sizeof line; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7F) {
            used += (size_t)snprintf(line + used, 5, "\\x%02x", (unsigned char)*c);
        } else {
            line[used++] = *c;
        }
    }
    line[used++] = '\n';
    (void)fwrite(line, 1, used, stderr);
}
