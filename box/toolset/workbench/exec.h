/* The `exec` tool: one command, in a process of its own. */
#ifndef BOX_TOOLSET_WORKBENCH_EXEC_H
#define BOX_TOOLSET_WORKBENCH_EXEC_H

#include "box/toolset/common/tool.h"

extern const tool exec_tool;

#endif
