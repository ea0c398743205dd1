/* The part of a file that a download asks for. */
#ifndef BOX_DOORS_LANGSMITH_RANGE_H
#define BOX_DOORS_LANGSMITH_RANGE_H

#include <stdint.h>

/* Gives 206 and the span, 416, or 200 for a header that is NULL or asks for anything but one
 * range. */
int range_parse(const char *header, int64_t size, int64_t *start, int64_t *end);

#endif
