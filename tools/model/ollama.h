/* Ollama refuses no prompt. It drops the oldest messages until the rest fits its window, and its
 * reply does not say so. This finds out beforehand. Any thread; calls block. */
#ifndef TOOLS_MODEL_OLLAMA_H
#define TOOLS_MODEL_OLLAMA_H

#include "tools/http/client.h"
#include "tools/model/address.h"

/* A server, and what is known of it. The flags start as false. */
typedef struct ollama {
    const address *address;
    const cubby_value *headers;
    http_client *client;
    _Atomic bool found, ruled_out;
    _Atomic bool cannot_render, refuses_logprobs;
} ollama;

typedef struct ollama_query {
    const request *asked;
    const cubby_value *data; /* The same, as the plugin sent it. */
    int64_t silence_ms;
    cubby_wait wait;
} ollama_query;

/* Fails as an overflow does if the server is Ollama and would cut the request. Sets `window` if it
 * is Ollama and names one. */
int ollama_check(ollama *self, const ollama_query *query, int64_t *window, cubby_error *error);

/* Logs a warning if the reply was so long that it pushed the prompt's start out of the window. */
void ollama_check_reply(const cubby_value *usage, int64_t window);

#endif
