/* One form goes out, and {text} comes back. */
#include "tools/model/speech.h"

#include "tools/http/url.h"
#include "tools/model/refusal.h"

#include <cubby/encoding.h>
#include <string.h>

#define PEER "the speech server"
#define ENDPOINT "/audio/transcriptions"
#define MAX_REPLY_BYTES ((size_t)1 << 20)

struct speech_server {
    cubby_value *url, *key, *headers, *fields;
    int64_t timeout_ms;
    http_client client;
};

static cubby_value *endpoint_of(const char *base, const http_url *url) {
    cubby_text path = url->path;
    while (cubby_text_ends_with(path, "/")) {
        path.size--;
    }
    return cubby_string_printf("%.*s%s%s", (int)(path.data + path.size - base), base,
                               cubby_text_ends_with(path, ENDPOINT) ? "" : ENDPOINT,
                               url->path.data + url->path.size);
}

int speech_open(const speech_settings *settings, speech_server **opened, cubby_error *error) {
    http_url url;
    if (!http_url_parse(settings->url, &url)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the speech server's URL is not valid; it should look like "
                          "http://127.0.0.1:8000/v1");
    }
    speech_server *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    const char *key = settings->key && settings->key[0] ? settings->key : NULL;
    *made = (speech_server){
        endpoint_of(settings->url, &url), cubby_string(key),
        key ? CUBBY_ARRAY_OF(cubby_string_printf("Authorization: Bearer %s", key)) : NULL,
        CUBBY_OBJECT_OF({"model", settings->name ? cubby_string(settings->name) : NULL},
                        {"language", settings->language ? cubby_string(settings->language) : NULL}),
        settings->timeout_ms};
    *opened = made;
    return 0;
}

void speech_close(speech_server *self) {
    http_client_clear(&self->client);
    cubby_value_free(self->url);
    cubby_value_free(self->key);
    cubby_value_free(self->headers);
    cubby_value_free(self->fields);
    free(self);
}

int speech_transcribe(speech_server *self, http_file audio, cubby_wait wait, cubby_value **text,
                      cubby_error *error) {
    audio.field = "file";
    audio.fields = self->fields;
    http_request request = {PEER,
                            cubby_as_string(self->url, ""),
                            MAX_REPLY_BYTES,
                            cubby_wait_within(wait, self->timeout_ms),
                            .headers = self->headers,
                            .file = &audio,
                            .repeatable = true};
    AUTO_HTTP_REPLY http_reply reply = {0};
    CUBBY_TRY(http_send(&self->client, &request, &reply, error));
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    cubby_json_parse(cubby_buffer_text(&reply.body), &answer, NULL);
    if (reply.status >= 300 || !cubby_value_is(cubby_get(answer, "text"), CUBBY_STRING)) {
        CUBBY_AUTO_BUFFER cubby_buffer said = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        refusal_quote(&said, cubby_buffer_text(&reply.body), cubby_as_string(self->key, NULL));
        return cubby_fail(error, CUBBY_REMOTE, PEER " gave no text (HTTP %ld): %s", reply.status,
                          said.data ?: "");
    }
    *text = cubby_string_text(cubby_text_trim(cubby_get_text(answer, "text")));
    return 0;
}

int speech_try(speech_server *self, cubby_error *error) {
    /* One channel of 16 bits at 16 kHz. */
    static const char head[] = "RIFF\x24\x7d\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0"
                               "\2\0\x10\0data\0\x7d\0\0";
    size_t size = sizeof head - 1 + 32000;
    CUBBY_AUTO_FREE char *wave = calloc(1, size);
    if (!wave) {
        return cubby_fail_memory(error);
    }
    memcpy(wave, head, sizeof head);
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    http_file audio = {.name = "silence.wav", .content = {wave, size}, .type = "audio/wav"};
    return speech_transcribe(self, audio, cubby_wait_forever(), &text, error);
}
