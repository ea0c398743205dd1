/* Tools of MCP servers that would crowd the model's window are put on a shelf. They can still be
 * called, but a request describes only those that the model has last looked up. */
#ifndef PLUGIN_TOOLS_SHELF_H
#define PLUGIN_TOOLS_SHELF_H

#include "plugin/tools/catalog.h"

#define SHELF_TOOL "find_tools"

/* Shelves them if they take over a third of a request's `max_tokens`, where 0 is no limit. Gives
 * whether the offered tools have changed. */
bool shelf_fit(struct catalog *catalog, int64_t max_tokens);

/* Serves SHELF_TOOL, and gives its result. */
cubby_value *shelf_find(struct catalog *catalog, const cubby_value *parameters);

#endif
