/* The lasting browser. */
#ifndef BOX_TOOLSET_BROWSER_BROWSER_H
#define BOX_TOOLSET_BROWSER_BROWSER_H

#include "box/toolset/common/tool.h"

/* Gives {ok, error?, notice?, last_action, url, title, tabs, active_tab, focused, tree, content,
 * dom?, images?: [{mime_type, data}]}. A call that fails is such a result too. */
extern const tool browser_tool;

#endif
