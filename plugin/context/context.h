/* All that the model is shown, kept in sections so that each can be shrunk on its own. Pure. */
#ifndef PLUGIN_CONTEXT_CONTEXT_H
#define PLUGIN_CONTEXT_CONTEXT_H

#include <cubby/value.h>

/* The lists of messages hold entries: {message}, with the marks named beside each. */
struct context {
    cubby_value *prompt;
    cubby_value *summary;  /* A string, or NULL. */
    cubby_value *history;  /* `cursor`: its place in the host's transcript. */
    cubby_value *passages; /* Not entries: what retrieval found, best first. */
    cubby_value *turn;     /* `pinned`: a user's own words, never dropped. `images`: a tool's. */
    cubby_value *box;      /* The box's description, for the system message: a string, or NULL. */
    cubby_value *notes;    /* What users asked to have remembered: a string, or NULL. */
    cubby_value *files;    /* The list of memory/files.h, or NULL. */
};

#define AUTO_CONTEXT CUBBY_CLEANUP(context_clear)
struct context context_init(void);
void context_clear(struct context *context);

cubby_value *entry_new_take(cubby_value *message);
const cubby_value *entry_message(const cubby_value *entries, size_t index);

/* These add to the current turn. */
void context_add(struct context *context, const cubby_value *message);
void context_add_pinned_take(struct context *context, cubby_value *message);

/* Adds the agent's own words to the model, in a form that no user or tool can forge. */
void context_add_remark(struct context *context, const char *text);

/* Shows image parts from tools. Older ones make way, so that a request stays small enough. */
void context_add_images(struct context *context, const cubby_value *parts);

/* As context_messages(), with a remark for those. An empty turn of the user's in their place makes
 * a small model repeat its call. */
cubby_value *context_messages_without_tool_images(const struct context *context);

/* The messages of a request: in order, and repaired. The caller frees them. */
cubby_value *context_messages(const struct context *context);

/* The messages that carry a summary and passages; NULL if there are none. */
cubby_value *context_summary_message(const cubby_value *summary);
cubby_value *context_passages_message(const cubby_value *passages);

#endif
