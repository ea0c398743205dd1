/* Runs the Python in reader/ inside the box, through `exec`, so that it works in every host. */
#ifndef PLUGIN_SIGHT_READER_H
#define PLUGIN_SIGHT_READER_H

#include "plugin/tools/sandbox.h"

/* What to ask for one page of a file. `parameters` are those of `read`. If the model does not
 * see, pictures come as the text in them. */
cubby_value *reader_page(const cubby_value *parameters, size_t max_chars, bool sees);

/* Blocks, and gives a list in the order of `pages`, which ends early once the images fill a
 * request. Each item has:
 *   result  as for `read`, or {} if the file is text
 *   images  a list of bytes, each of a type that reader_image_type() knows
 *   digest  the file's SHA-256, if `had` is not empty
 * `had` maps SHA-256 to the bytes of images that need not be fetched. It may be NULL. */
int reader_ask(struct sandbox *sandbox, const cubby_value *pages, const cubby_value *had,
               cubby_value **answers, cubby_error *error);

/* The media type of an image that providers take, by its first bytes and its size; or NULL. */
const char *reader_image_type(cubby_text bytes);

#endif
