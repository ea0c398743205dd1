/* Messages and their parts, as models take them. Pure; the caller frees what it is given. */
#ifndef PLUGIN_CONTEXT_MESSAGE_H
#define PLUGIN_CONTEXT_MESSAGE_H

#include <cubby/value.h>

cubby_value *message_new_take(const char *role, cubby_value *content);
bool message_is(const cubby_value *message, const char *role);

cubby_value *part_new_take(cubby_value *text);
bool part_is(const cubby_value *part, const char *type);
bool part_is_image(const cubby_value *part);
bool part_is_file(const cubby_value *part);

/* The part that stands for an image for which there is no room. */
cubby_value *part_image_left_out(void);

/* A string as it is, or the text parts of a list joined by `separator`. */
cubby_value *content_text(const cubby_value *content, const char *separator);

/* A model's text without the reasoning in it. */
cubby_value *text_without_thinking(cubby_text text);

/* Appends every item of `more`, which may be NULL. */
void list_extend(cubby_value *list, const cubby_value *more);

/* Without what a provider would refuse: unknown roles and parts, empty messages and parts, tool
 * calls or results that lack their partner, and one id on two calls. */
cubby_value *messages_repair(const cubby_value *messages);

#endif
