/* A page that `read` gave, made shorter so that its offsets stay true. Pure. */
#ifndef PLUGIN_TOOLS_PAGE_H
#define PLUGIN_TOOLS_PAGE_H

#include <cubby/value.h>

/* Shortens the caller's own copy of a result by `excess` characters of JSON or more, but never to
 * nothing. Leaves anything but a page of lines or of base64 as it is. */
void page_shorten(cubby_value *result, size_t excess);

#endif
