/* The programs that the agent needs in LangBot's box, whatever its runtime and image: those of the
 * lasting shell and Python, of plots, and the filter for output. */
#ifndef PLUGIN_TOOLS_LANGBOT_KIT_H
#define PLUGIN_TOOLS_LANGBOT_KIT_H

#include "plugin/tools/sandbox.h"

/* Appends lines to a POSIX shell script for `exec`. After them, `$cubby_kit` is the programs'
 * folder, and Python saves the plots that it shows. The first such call of a run brings the
 * programs in the `env` of its `parameters`, which must be the caller's own copy. */
void langbot_kit_append(struct sandbox *sandbox, cubby_buffer *script, cubby_value *parameters);

#endif
