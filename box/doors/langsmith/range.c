/* Reads a Range header. */
#include "box/doors/langsmith/range.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Takes digits off the front. -1 if there are none. */
static int64_t number_take(const char **text) {
    char *end = NULL;
    int64_t number = **text >= '0' && **text <= '9' ? strtoll(*text, &end, 10) : -1;
    *text = end ? end : *text;
    return number;
}

int range_parse(const char *header, int64_t size, int64_t *start, int64_t *end) {
    if (!header || strncmp(header, "bytes=", strlen("bytes=")) != 0) {
        return 200;
    }
    header += strlen("bytes=");
    int64_t first = number_take(&header);
    if (*header++ != '-') {
        return 200;
    }
    int64_t last = number_take(&header);
    if (*header || (first < 0 && last < 0) || (last >= 0 && last < first)) {
        return 200;
    }
    if (first < 0 && last > 0 && size == 0) {
        return 200; /* The tail of an empty file is all of it, which no range can name. */
    }
    *start = first < 0 ? size - MIN(last, size) : first;
    *end = first < 0 || last < 0 || last >= size ? size : last + 1;
    return *start < size ? 206 : 416;
}
