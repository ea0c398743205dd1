/* With a separate box runtime, LangBot's file tools answer through `exec`, as JSON that must fit
 * its 4,000 characters. So `read` gives 2 KiB, fails on as much Chinese, and never passes a longer
 * line; and a long list of matches comes as an error with its middle gone. */
#ifndef PLUGIN_TOOLS_LANGBOT_FILES_H
#define PLUGIN_TOOLS_LANGBOT_FILES_H

#include "plugin/tools/sandbox.h"

/* Gives a result to use in place of `result`, or NULL if that will do. `result` is NULL if the call
 * failed. A page that is read afresh has at least `page_chars`, if the model asked for as much. */
cubby_value *langbot_files_mend(struct sandbox *sandbox, const char *tool,
                                const cubby_value *parameters, const cubby_value *result,
                                size_t page_chars);

#endif
