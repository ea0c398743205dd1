/* The tools that a run offers to its model. */
#ifndef PLUGIN_TOOLS_CATALOG_H
#define PLUGIN_TOOLS_CATALOG_H

#include "plugin/box/box.h"

struct catalog {
    cubby_value *offered; /* As a model query takes them. */
    cubby_value *by_name; /* All that may be called, as {parameters, in_box, grant}. */
    bool has_platform_tools;
    cubby_value *shelf;   /* See shelf.h. NULL until it is needed. */
    int64_t shelf_tokens; /* The request that it was made for. */
};

/* The box's tools as offers.h has them, the other granted tools sorted, then the export tool. One
 * with no schema anywhere is hidden, and without a box so are its tools. */
int catalog_load(struct catalog *catalog, struct box *box, cubby_error *error);
void catalog_clear(struct catalog *catalog);

/* Offers one more of the agent's own tools from now on, unless it is offered already. */
void catalog_add_take(struct catalog *catalog, cubby_value *tool);

/* What the model is told when it calls a tool that is not there. */
cubby_value *catalog_refusal(const struct catalog *catalog, const char *name);

/* Whether the host lets the run call this tool. */
bool catalog_grants(const cubby_value *context, const char *name);

/* One tool, as a model query takes it. */
cubby_value *catalog_describe(const char *name, const char *description, const cubby_value *schema);

#endif
