/* The box's tools as the model is offered them. A host's own schemas are several times as long,
 * and every request pays for them. offers.json has our words. Pure. */
#ifndef PLUGIN_TOOLS_OFFERS_H
#define PLUGIN_TOOLS_OFFERS_H

#include <cubby/value.h>

/* Takes tools as a model query does, and gives the list to offer. `by_name` says which of them are
 * `in_box`. Those come first, in fewer words and with fewer parameters, and one whose work another
 * does is left out. */
cubby_value *offers_shorten(const cubby_value *tools, const cubby_value *by_name);

#endif
