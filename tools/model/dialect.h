/* The APIs that model servers speak. Inside, everything has the shape of chat completions, and a
 * dialect translates to and from it. Pure. */
#ifndef TOOLS_MODEL_DIALECT_H
#define TOOLS_MODEL_DIALECT_H

#include "tools/model/completion.h"
#include "tools/model/request.h"

typedef struct dialect {
    const char *name;         /* As --model-api takes it. */
    const char *endpoint;     /* What follows the base URL. */
    const char *host;         /* The provider for which it is the default, or NULL. */
    const char *key_variable; /* Where its users keep their key. */
    const char *key_header;   /* NULL for a bearer token. */
    const char *header;       /* A line that every request has, or NULL. */

    cubby_value *(*write)(const request *asked);

    /* Takes an event of a stream, which is an object. Gives 1 if it is the last. */
    int (*read_event)(completion *reply, const cubby_value *event, cubby_error *error);

    /* Takes a reply that was not streamed. It is one if it has this member, an array. */
    const char *document_member;
    int (*read_document)(completion *reply, const cubby_value *document, cubby_error *error);
} dialect;

extern const dialect dialect_chat, dialect_responses, dialect_messages;

/* Chat completions with tools, for Ollama alone. It is not chosen by name. */
extern const dialect dialect_ollama;

#define DIALECT_NAMES "chat, responses or messages"
#define DIALECT_COUNT 3
extern const dialect *const dialects[DIALECT_COUNT];

#endif
