/* `speech`: the server that turns voice notes into text. */
#include "tools/cli/bot/config_parts.h"
#include "tools/host/turn/voice.h"

#define USUAL_TIMEOUT_MS 120000

static const flag speech_keys_flags[] = {
    {"url", FLAG_STRING, offsetof(speech_settings, url)},
    {"name", FLAG_STRING, offsetof(speech_settings, name)},
    {"key", FLAG_STRING, offsetof(speech_settings, key)},
    {"language", FLAG_STRING, offsetof(speech_settings, language)},
    {"timeout", FLAG_DURATION, offsetof(speech_settings, timeout_ms)},
    {NULL},
};

void config_read_speech(bot_config *self, const cubby_value *root) {
    const cubby_value *node = section_get(root, "speech");
    if (!section_members(&self->file, node, "speech")) {
        return;
    }
    speech_settings keys = {0};
    section shape = {"speech", FLAG_GROUPS({NULL, speech_keys_flags, &keys})};
    section_read(&self->file, node, &shape, self->kept);
    config_note_secret(self, node, "key");
    if (config_require(self, node, "speech", "url", keys.url)) {
        keys.url = config_keep_trimmed(self, keys.url);
        keys.key = config_keep_trimmed(self, keys.key);
        keys.timeout_ms = keys.timeout_ms > 0 ? keys.timeout_ms : USUAL_TIMEOUT_MS;
        cubby_error error;
        config_passes(self, node, "url", voice_add(&self->host.extensions, &keys, &error), &error);
    }
}
