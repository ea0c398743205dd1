/* The export tool: the only way that a file reaches the user. Each goes once, and stays in the box.
 */
#ifndef PLUGIN_BOX_EXPORT_H
#define PLUGIN_BOX_EXPORT_H

#include "plugin/tools/sandbox.h"

#define EXPORT_TOOL "export_box_files"

struct exports {
    struct box *box;
    bool automatic_reply;  /* A pipeline run, whose files go with its final message. */
    cubby_value *ids;      /* Every accepted id, as keys, in order. */
    cubby_value *accepted; /* Their paths, as keys. */
    bool elsewhere;        /* The shell or Python has been in another folder than /workspace. */
    cubby_error fatal;     /* Once filled, every export repeats it and the run must end. */
};

void exports_init(struct exports *exports, struct box *box);
void exports_clear(struct exports *exports);

/* The tool as the model sees it. */
cubby_value *exports_tool(void);

/* Serves one call. Gives its result, or NULL and the text of an error in `refusal`. */
cubby_value *exports_call(struct exports *exports, struct sandbox *sandbox,
                          const cubby_value *parameters, cubby_buffer *refusal);

/* Writes `text` to the outbox and exports it, in a pipeline run with a box. A failure is logged. */
void exports_text(struct exports *exports, struct sandbox *sandbox, const char *name,
                  cubby_text text);

/* The ids that the final message must carry. The caller frees the list. */
cubby_value *exports_waiting(const struct exports *exports);

#endif
