/* What the five file tools share. */
#ifndef BOX_TOOLS_FILE_TOOL_H
#define BOX_TOOLS_FILE_TOOL_H

#include "box/files/files.h"
#include "box/tools/table.h"

#define FILE_TOOL_MAX_BYTES ((int64_t)50 << 10)

/* Adds its findings to `result`, which starts as {ok: true}. */
typedef int file_tool_job(files *files, const cubby_value *arguments, cubby_wait wait,
                          cubby_value *result, cubby_error *error);

/* Runs a job on a file service of its own, and turns a refusal into {ok: false, error}. */
int file_tool_run(file_tool_job *job, box *box, const cubby_value *arguments, cubby_wait wait,
                  cubby_value **result, cubby_error *error);

/* Sets `truncated` and `truncated_by`, from a reason or NULL. */
void file_tool_set_truncation(cubby_value *result, const char *reason);

#endif
