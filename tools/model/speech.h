/* A server that turns speech into text, at /audio/transcriptions. Any thread; calls block. */
#ifndef TOOLS_MODEL_SPEECH_H
#define TOOLS_MODEL_SPEECH_H

#include "tools/http/client.h"

/* Only `url`, the server's base or its endpoint, is required. Strings are copied. */
typedef struct speech_settings {
    const char *url, *name, *key, *language;
    int64_t timeout_ms;
} speech_settings;

typedef struct speech_server speech_server;

/* Calls nobody. CUBBY_INVALID if the URL is wrong. */
int speech_open(const speech_settings *settings, speech_server **opened, cubby_error *error);
void speech_close(speech_server *self);

/* `audio` needs no field. A server tells the format by the ending of its name. A failure's message
 * may quote the server, so it is for the operator. */
int speech_transcribe(speech_server *self, http_file audio, cubby_wait wait, cubby_value **text,
                      cubby_error *error);

/* Sends a second of silence. */
int speech_try(speech_server *self, cubby_error *error);

#endif
