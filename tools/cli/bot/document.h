/* A YAML file as a tree of nodes that know their lines, and the mistakes that are found in it.
 *
 * A node is {line, value, plain?, variables?}. Its `value` is null, a string, or an array or object
 * of nodes. No scalar is given a type, so 007 stays as it was typed; `plain` says that it had no
 * quotes. ${NAME} is replaced by that variable, and `variables` lists those names. */
#ifndef TOOLS_CLI_BOT_DOCUMENT_H
#define TOOLS_CLI_BOT_DOCUMENT_H

#include <cubby/value.h>

#define DOCUMENT_MAX_BYTES ((size_t)1 << 20)
#define DOCUMENT_MAX_DEPTH 32
#define DOCUMENT_MAX_NODES 100000 /* An alias counts as all that it stands for. */
#define DOCUMENT_MAX_MISTAKES 20

typedef struct document {
    const char *name; /* Borrowed. With NULL, mistakes name no place. */
    cubby_value *root;
    cubby_value *mistakes; /* Sentences that start with "NAME:LINE: ". */
} document;

/* `root` stays NULL if the text is not YAML or is over a limit. Clear it either way. */
document document_parse(const char *name, cubby_text text);
void document_clear(document *self);

/* Adds a mistake at the node's line, or of the whole file if that is NULL. */
void document_fault(document *self, const cubby_value *node, const char *format, ...)
    CUBBY_PRINTF(3, 4);

/* A node's `value`, or NULL if the node is absent or null. */
const cubby_value *node_value(const cubby_value *node);

/* What the node is in JSON, where a plain scalar may be a number or a boolean. */
cubby_value *node_to_json(const cubby_value *node);

#endif
