/* A step as a tool that a model can call. */
#ifndef BOX_EPISODE_TOOL_H
#define BOX_EPISODE_TOOL_H

#include "box/toolset/common/tool.h"

/* It only describes the tool: pass its `command` to episode_step(). */
extern const tool step_tool;

#endif
