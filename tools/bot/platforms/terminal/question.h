/* Asking the user whether an action may run: calls ask, one at a time, and the console answers. */
#ifndef TOOLS_BOT_PLATFORMS_TERMINAL_QUESTION_H
#define TOOLS_BOT_PLATFORMS_TERMINAL_QUESTION_H

#include "tools/bot/platforms/terminal/view.h"

#include <cubby/wait.h>

typedef struct question {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool taken, open, agreed;
} question;
#define QUESTION_INIT \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER }

/* Shows all of {tool, arguments, risk}, calls `opened`, and blocks for the answer. False too if the
 * wait ends first. Any thread. */
bool question_ask(question *self, view *view, const cubby_value *action, void (*opened)(void),
                  cubby_wait wait);

bool question_is_open(question *self);

/* Only "y" or "yes" agrees. */
void question_answer(question *self, cubby_text line);

#endif
