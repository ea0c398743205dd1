/* The last step before messages go to a model, and the first after its answer. Pure; the caller
 * frees what it is given. */
#ifndef PLUGIN_CONTEXT_LAYOUT_H
#define PLUGIN_CONTEXT_LAYOUT_H

#include <cubby/value.h>

/* The messages of a request, as the strictest chat templates want them. Use it once on a list.
 * - The system's messages are one, which is first. Its text is trusted, and all other is inert.
 * - Then come a user's message, any rounds of calls with their results, an answer, and so on.
 *   Neighbours of one role are joined, and <chat:pause/> fills a turn that is missing.
 * - A remark that follows a tool's result is a part of it.
 * - Content without an image or a file is one string.
 * - A call's id is nine letters and digits, unless its provider reads something from it.
 * A list that only grew gives a request that only grew. */
cubby_value *layout_messages(const cubby_value *messages);

/* A model's message without the marks and markers that it copied from a request. */
cubby_value *layout_restore_answer(const cubby_value *message);

#endif
