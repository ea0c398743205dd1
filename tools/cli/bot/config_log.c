/* `log`: how much of what the chats asked and ran is kept. */
#include "tools/cli/bot/config_parts.h"
#include "tools/host/store/log_lines.h"
#include "tools/host/turn/log.h"

static const flag keys[] = {
    {"size", FLAG_SIZE, offsetof(log_settings, max_bytes)},
    {"keep", FLAG_DURATION, offsetof(log_settings, keep_ms)},
    {NULL},
};

#define MIN_KEEP_MS 3600000 /* A bare number counts seconds, and whoever writes 30 means days. */

static int check(const char *key, int64_t value, int64_t least, const char *words,
                 cubby_error *error) {
    return value == 0 || value >= least
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "log.%s must be 0, or at least %s", key, words);
}

void config_read_log(bot_config *self, const cubby_value *root) {
    const cubby_value *node = section_get(root, "log");
    log_settings settings = {LOG_USUAL_BYTES};
    section shape = {"log", FLAG_GROUPS({NULL, keys, &settings})};
    section_read(&self->file, node, &shape, self->kept);
    cubby_error error;
    bool is_sound =
        config_passes(self, node, "size",
                      check("size", settings.max_bytes, LOG_MIN_BYTES, "256K", &error), &error);
    is_sound &= config_passes(
        self, node, "keep",
        check("keep", settings.keep_ms, MIN_KEEP_MS, "1h. For days, write 30d", &error), &error);
    if (is_sound && node) {
        config_passes(self, node, "", log_configure(&self->host.extensions, settings, &error),
                      &error);
    }
}
