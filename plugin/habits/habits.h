/* What the agent does about the usual slips of models: a file that is promised and not sent, an
 * empty answer, a call written as text, and a loop. The model is told of each before the user is.
 */
#ifndef PLUGIN_HABITS_HABITS_H
#define PLUGIN_HABITS_HABITS_H

#include "plugin/box/export.h"
#include "plugin/context/context.h"
#include "plugin/habits/repeats.h"
#include "plugin/model/model.h"

struct habits {
    struct context *context;
    struct models *models;
    const struct exports *exports;
    struct repeats repeats;
    cubby_value *work;      /* The arguments of this run's calls that could make a file. */
    cubby_value *made;      /* The last document that a Python cell wrote, or NULL. */
    cubby_value *set_aside; /* The answer that drew a reminder, until new work outdates it. */
    int written_calls;
    bool has_run;      /* A command or a cell has succeeded. */
    bool work_goes_on; /* In a job, so that a file which the answer names is not ready. */
    bool reminded, told_to_make, asked_for_answer, asked_to_run;
};

void habits_clear(struct habits *habits);

/* After a round: a message with calls, then their results, all in the context by now. Gives NULL,
 * or the words with which the run must end. */
const char *habits_check_round(struct habits *habits, const cubby_value *round, bool waited);

/* After a message with no calls. Gives the answer for the user, which the caller frees, or NULL if
 * the model has been asked again. */
cubby_value *habits_check_answer(struct habits *habits, const cubby_value *message);

#endif
