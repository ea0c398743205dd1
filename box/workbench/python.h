/* The lasting Python. */
#ifndef BOX_WORKBENCH_PYTHON_H
#define BOX_WORKBENCH_PYTHON_H

#include "box/tools/tools.h"

/* Gives {ok, status: "completed" | "timed_out" | "ended", content, truncated, directory,
 * interpreter, notice?, images?: [{mime_type, data}]}. */
extern const tool python_tool;

#endif
