/* The lasting Python. */
#ifndef BOX_TOOLSET_WORKBENCH_PYTHON_H
#define BOX_TOOLSET_WORKBENCH_PYTHON_H

#include "box/toolset/common/tool.h"

/* Gives {ok, status: "completed" | "timed_out" | "ended", content, truncated, directory,
 * interpreter, notice?, images?: [{mime_type, data}]}. */
extern const tool python_tool;

#endif
