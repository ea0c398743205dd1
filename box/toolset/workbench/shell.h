/* The lasting shell. */
#ifndef BOX_TOOLSET_WORKBENCH_SHELL_H
#define BOX_TOOLSET_WORKBENCH_SHELL_H

#include "box/toolset/common/tool.h"

/* Gives {ok, status: "completed" | "running" | "timed_out" | "interrupted" | "ended", exit_code,
 * content, truncated, directory, notice?}. While it is running, `exit_code` is -1. */
extern const tool shell_tool;

/* Where the shell is, as a string, for tools that follow it. Starts nothing, and does not block. */
cubby_value *shell_directory(box *box);

#endif
