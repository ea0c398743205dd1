/* The file's `schedules`: a switch, or the bounds. */
#include "tools/bot/schedules/schedules.h"
#include "tools/cli/bot/config_parts.h"

#define MOST_SCHEDULES 1000

static const flag bounds_flags[] = {
    {"max-per-chat", FLAG_NUMBER, offsetof(schedule_bounds, max_per_chat)},
    {"max-per-person", FLAG_NUMBER, offsetof(schedule_bounds, max_per_person)},
    {"min-interval", FLAG_DURATION, offsetof(schedule_bounds, min_interval_ms)},
    {NULL},
};

static void check_count(bot_config *self, const cubby_value *node, const char *key, int64_t count) {
    if (count < 1 || count > MOST_SCHEDULES) {
        document_fault(&self->file, section_get(node, key),
                       "%s takes 1 to %d. For no schedules, write `schedules: off`", key,
                       MOST_SCHEDULES);
    }
}

void config_read_schedules(bot_config *self, const cubby_value *root) {
    const cubby_value *node = section_get(root, "schedules");
    const char *word = cubby_as_string(node_value(node), NULL);
    schedule_bounds bounds = SCHEDULE_USUAL_BOUNDS;
    bool is_on = true;
    if (!word) {
        section shape = {"schedules", FLAG_GROUPS({NULL, bounds_flags, &bounds})};
        section_read(&self->file, node, &shape, self->kept);
    } else if (flag_parse(&(flag){"schedules", FLAG_SWITCH}, &is_on, word)) {
        document_fault(&self->file, node,
                       "schedules takes on, off, or max_per_chat, max_per_person and min_interval");
    }
    check_count(self, node, "max_per_chat", bounds.max_per_chat);
    check_count(self, node, "max_per_person", bounds.max_per_person);
    if (bounds.min_interval_ms < 60000) {
        document_fault(&self->file, section_get(node, "min_interval"),
                       "min_interval takes a minute or more, with its unit, such as 10m");
    }
    cubby_error error;
    if (is_on && schedules_add_to(&self->host.extensions, bounds, &error) < 0) {
        document_fault(&self->file, node, "%s", error.message);
    }
}
