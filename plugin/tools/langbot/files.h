/* With a separate box runtime, LangBot's file tools answer through `exec`, as JSON that must fit
 * its 4,000 characters. So `read` gives 2 KiB, fails on as much Chinese, and never passes a longer
 * line; and a long list of matches comes as an error with its middle gone. */
#ifndef PLUGIN_TOOLS_LANGBOT_FILES_H
#define PLUGIN_TOOLS_LANGBOT_FILES_H

#include "plugin/tools/sandbox.h"

/* Does `read`, `grep` or `glob` with a script of the agent's own, and blocks. Gives 1 and the
 * result, or 0 if the box cannot run the script. A page has about `page_chars` at most. */
int langbot_files_look(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                       size_t page_chars, cubby_value **result, cubby_error *error);

/* For a call that went to LangBot after all. Gives a result to use in place of `result`, or NULL.
 */
cubby_value *langbot_files_mend(const cubby_value *result);

#endif
