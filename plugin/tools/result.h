/* What the model and the host's log get of a tool's result. Pure. */
#ifndef PLUGIN_TOOLS_RESULT_H
#define PLUGIN_TOOLS_RESULT_H

#include <cubby/value.h>

struct result {
    cubby_value *text;   /* For the model. */
    cubby_value *event;  /* An object, for `tool.call.completed`. */
    cubby_value *images; /* Image parts that a sandbox tool gave. */
    cubby_value *whole;  /* If `text` was cut, all of it, which the caller must keep. */
    bool terminate;
};

/* Of a result from `in_box`, the model is spared what goes without saying. A page of a file is made
 * shorter; any other long result is cut, and names itself by `number`. */
struct result result_shape(const cubby_value *given, size_t max_chars, bool in_box, size_t number);
#define AUTO_RESULT CUBBY_CLEANUP(result_clear)
void result_clear(struct result *result);

/* The object that stands in an event for a text that was cut. */
cubby_value *result_preview(cubby_text text, size_t max_chars);

#endif
