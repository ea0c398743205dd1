/* The last step before messages go to a model. Pure. */
#ifndef PLUGIN_CONTEXT_LAYOUT_H
#define PLUGIN_CONTEXT_LAYOUT_H

#include <cubby/value.h>

/* The messages of a request, repaired and with their fences written out. Use it once on a list.
 * The caller frees them. */
cubby_value *layout_messages(const cubby_value *messages);

#endif
