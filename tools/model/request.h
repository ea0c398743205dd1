/* The data of invoke_llm, cleaned, for a dialect to write. Pure. */
#ifndef TOOLS_MODEL_REQUEST_H
#define TOOLS_MODEL_REQUEST_H

#include <cubby/value.h>

typedef struct request {
    const char *model;
    const char *reasoning; /* A level as plugins name it, or NULL for the server's default. */

    /* As chat completions has them, except that a message or a call keeps what is private to the
     * server in its member `fields`. */
    cubby_value *messages;

    cubby_value *tools; /* [{name, description?, parameters}] */
    bool has_fields, has_images;
} request;

#define AUTO_REQUEST CUBBY_CLEANUP(request_clear)
void request_clear(request *self);

/* Keeps only the private fields that came from `origin`, which may be NULL. Borrows all three. */
request request_from(const cubby_value *data, const char *model_name, const char *origin);

/* Gives a blank `reasoning_content` to each assistant's message that has none. */
void request_fill_reasoning(request *self);

/* Puts a user's fields into a body. Objects are merged, and null removes a member. The model, the
 * conversation, the tools and `stream` stay as they are. */
void request_add_fields(cubby_value *body, const cubby_value *fields);
bool request_field_is_fixed(cubby_text name);

/* What dialects share. */

bool request_has_role(const cubby_value *message, const char *role);

/* The level in OpenAI's words, or NULL. */
cubby_value *request_effort(const request *self);

/* `each` of every item, leaving out NULLs. NULL if there are no items. */
cubby_value *request_map(const cubby_value *items, cubby_value *(*each)(const cubby_value *item));

/* A call's id, or a steady stand-in if it came from a server with looser rules. */
cubby_value *request_plain_id(const cubby_value *id);

/* Gives an assistant's message as steps in the order of its reply: {kept} for an item of
 * COMPLETION_ITEMS, {text, kept?} and {call, kept?}. There, the items of `text_type` and
 * `call_type` only hold a place, since a plugin may have changed what they said. */
cubby_value *request_steps(const cubby_value *message, const char *text_type,
                           const char *call_type);

#endif
