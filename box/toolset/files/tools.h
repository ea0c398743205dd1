/* The tools that work on a box's files. */
#ifndef BOX_TOOLSET_FILES_TOOLS_H
#define BOX_TOOLSET_FILES_TOOLS_H

#include "box/toolset/common/tool.h"

extern const tool read_tool, write_tool, edit_tool, undo_edit_tool, glob_tool, grep_tool;
extern const tool list_files_tool, copy_to_tool, copy_from_tool;

#endif
