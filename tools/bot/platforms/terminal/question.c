/* The action is shown whole and escaped, so that what the user agrees to is what runs. */
#include "tools/bot/platforms/terminal/question.h"

#include <cubby/encoding.h>
#include <string.h>
#include <termios.h>

static void show_action(view *view, const cubby_value *action) {
    static const char *const risks[] = {"low", "medium", "high"};
    size_t risk = (size_t)cubby_get_int(action, "risk", -1);
    const char *name = cubby_get_string(action, "tool", "");
    CUBBY_LOCK(&view->lock);
    view_note(view, "? %s (risk: %s)", name, risk < CUBBY_COUNT(risks) ? risks[risk] : "unknown");
    const cubby_value *arguments = cubby_get(action, "arguments");
    for (size_t i = 0; i < cubby_count(arguments); i++) {
        const cubby_value *value = cubby_at(arguments, i);
        CUBBY_AUTO_VALUE cubby_value *words =
            cubby_as_string(value, NULL) ? cubby_value_ref(value) : cubby_json_string(value);
        const char *key = cubby_key_at(arguments, i).data;
        const char *line = cubby_as_text(words).data;
        do {
            size_t size = strcspn(line, "\n");
            view_note(view, "?   %s: %.*s", key, (int)size, line);
            line += size + (line[size] == '\n');
        } while (*line);
    }

    /* What was typed before the question showed is no answer to it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    view_note(view, "? Allow this %s? [y/N]", name);
}

bool question_ask(question *self, view *view, const cubby_value *action, void (*opened)(void),
                  cubby_wait wait) {
    CUBBY_LOCK(&self->lock);
    while (self->taken) {
        if (cubby_wait_cond(wait, &self->changed, &self->lock, "the user", NULL) < 0) {
            return false;
        }
    }
    self->taken = self->open = true;
    self->agreed = false;
    show_action(view, action);
    opened();
    while (self->open &&
           cubby_wait_cond(wait, &self->changed, &self->lock, "the user", NULL) == 0) {
    }
    if (self->open) {
        view_note(view, "? There was no answer in time, so it did not run.");
    }
    self->taken = self->open = false;
    pthread_cond_broadcast(&self->changed);
    return self->agreed;
}

bool question_is_open(question *self) {
    CUBBY_LOCK(&self->lock);
    return self->open;
}

void question_answer(question *self, cubby_text line) {
    CUBBY_LOCK(&self->lock);
    if (self->open) {
        self->agreed =
            (line.size == 1 || line.size == 3) && strncasecmp(line.data, "yes", line.size) == 0;
        self->open = false;
        pthread_cond_broadcast(&self->changed);
    }
}
