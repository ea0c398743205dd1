/* The programs that the agent needs in LangBot's box, whatever its runtime and image: those of the
 * lasting shell and Python, of plots, and the filter for output. */
#ifndef PLUGIN_TOOLS_LANGBOT_KIT_H
#define PLUGIN_TOOLS_LANGBOT_KIT_H

#include <cubby/buffer.h>
#include <cubby/value.h>

/* Appends lines to a POSIX shell script for `exec`. After them, `$cubby_kit` is the programs'
 * folder, and Python saves the plots that it shows. Unless `*sent`, which this sets, the call
 * brings the programs in the `env` of its `parameters`, the caller's own copy. They are not
 * installed if the script has set `cubby_live`. */
void langbot_kit_append(cubby_buffer *script, cubby_value *parameters, bool *sent);

#endif
