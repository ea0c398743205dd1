/* What a tool is. To add one, define a `tool` and list it in box/toolset/toolset.c. Any thread; a
 * call blocks. */
#ifndef BOX_TOOLSET_COMMON_TOOL_H
#define BOX_TOOLSET_COMMON_TOOL_H

#include "box/engine/process.h"
#include "sdk/core/fields.h"

typedef struct tool {
    const char *name;
    const char *description;
    const field *parameters; /* They give both its JSON schema and the check of a call. */
    bool changes;            /* It can change the box or what is in it. */
    bool only_files;         /* What it changes is only the files that it is told to. */
    bool for_programs;       /* Of no use to a chat's model. */
    const struct session_kind *session; /* The lasting program that it uses, or NULL. */
    const char *program; /* If not NULL, it is offered only where boxes have this program. */

    /* `arguments` have been checked and hold the defaults. Trouble that the model can act on is a
     * result, {ok: false, error}; a failure means that the box could not do the job. */
    int (*run)(box *box, const cubby_value *arguments, cubby_wait wait, cubby_value **result,
               cubby_error *error);
} tool;

typedef enum tool_risk {
    TOOL_RISK_UNKNOWN = -1,
    TOOL_RISK_LOW,    /* It changes nothing. */
    TOOL_RISK_MEDIUM, /* It changes the files that it names. */
    TOOL_RISK_HIGH,   /* It can do whatever the box can. */
} tool_risk;

tool_risk tool_risk_of(const tool *tool);

/* Whether a limit killed one of a call's processes or refused a write. It is then never `ok`. */
bool tool_lost_work(const process_status *status);

#define TOOL_MAX_CHARS 30000

/* LangBot's `preview` repeats a result's text, which a model pays for twice: ours is its start. */
#define TOOL_PREVIEW_CHARS 200

#endif
