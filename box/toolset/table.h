/* The tools that tools.c lists, and what their results share. */
#ifndef BOX_TOOLSET_TABLE_H
#define BOX_TOOLSET_TABLE_H

#include "box/toolset/toolset.h"

extern const tool exec_tool, read_tool, write_tool, edit_tool, glob_tool, grep_tool;
extern const tool list_files_tool, undo_edit_tool, copy_to_tool, copy_from_tool;

#define TOOL_MAX_CHARS 30000

/* LangBot's `preview` repeats a result's text, which a model pays for twice: ours is its start. */
#define TOOL_PREVIEW_CHARS 200

#endif
