/* The tools that a model uses in a box. To add one, define a `tool` and list it in tools.c.
 * Any thread; a call blocks. */
#ifndef BOX_TOOLS_TOOLS_H
#define BOX_TOOLS_TOOLS_H

#include "box/engine/engine.h"

/* One row gives both the parameter's JSON schema and its check. */
typedef struct tool_parameter {
    const char *name; /* NULL ends a table. */
    cubby_type type;  /* An array's or an object's members are strings. */
    const char *description;
    bool required;
    bool any_text;              /* A string that may be empty or hold NUL. */
    const char *const *choices; /* NULL, or the strings allowed, ending with NULL. */
    const char *default_string;
    int64_t default_number; /* An integer has a default unless this is below the minimum. */
    int64_t minimum;
    int64_t maximum; /* 0 is none. More is lowered to it, as LangBot does. */
} tool_parameter;

typedef struct tool {
    const char *name;
    const char *description;
    const tool_parameter *parameters;
    bool changes;        /* It can change the box or what is in it. */
    const char *program; /* If not NULL, it is offered only where boxes have this program. */

    /* `arguments` have been checked and hold the defaults. Trouble that the model can act on is a
     * result, {ok: false, error}; a failure means that the box could not do the job. */
    int (*run)(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
               cubby_error *error);
} tool;

/* The tools on offer: [{name, description, parameters (a JSON schema), changes}]. */
cubby_value *tools_describe(void);

/* CUBBY_NOT_FOUND for an unknown tool and CUBBY_INVALID for bad arguments, which may be NULL.
 * If the wait ends first, what the call started is killed. */
int tools_call(box *box, const char *name, const cubby_value *arguments, cubby_wait wait,
               cubby_value **result, cubby_error *error);

#endif
