/* LangBot's file tools take every file for UTF-8: `edit` turns all else in it into U+FFFD, `write`
 * drops a byte order mark, and `grep` misses in silence. So each change is first put to a script in
 * the box, which does the job itself if a file is anything else. files.h has the other tools. */
#ifndef PLUGIN_TOOLS_LANGBOT_CHARSET_H
#define PLUGIN_TOOLS_LANGBOT_CHARSET_H

#include "plugin/tools/sandbox.h"

/* A sandbox tool's schema, with `charset` and the others that it takes here. The caller frees it.
 */
cubby_value *langbot_charset_schema(const struct box *box, const char *tool,
                                    const cubby_value *schema);

/* Blocks. Gives 1 and the call's result, or 0 if the call is to go to LangBot. `page_chars` is as
 * for langbot_files_look(). */
int langbot_charset_call(struct sandbox *sandbox, const char *tool, const cubby_value *parameters,
                         size_t page_chars, cubby_value **result, cubby_error *error);

#endif
