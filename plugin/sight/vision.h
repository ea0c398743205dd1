/* Whether a model takes images, and requests for one that does not. */
#ifndef PLUGIN_SIGHT_VISION_H
#define PLUGIN_SIGHT_VISION_H

#include "plugin/link.h"

/* False if the host says or has shown that the model has no vision, or once `link->blind` is set.
 * NULL stands for the primary model. Makes no call. */
bool vision_has(const struct link *link, const char *model);

/* Stores what the run's message shows of the primary model's vision, if that is news. */
void vision_remember(struct link *link);

bool vision_any_image(const cubby_value *messages);

/* The messages, with a line of text in place of each image. The caller frees them. */
cubby_value *vision_without_images(const cubby_value *messages);

#endif
