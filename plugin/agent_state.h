/* All that one run holds. agent.c does its work, and ending.c ends it. */
#ifndef PLUGIN_AGENT_STATE_H
#define PLUGIN_AGENT_STATE_H

#include "plugin/context/budget.h"
#include "plugin/habits/habits.h"
#include "plugin/memory/work.h"
#include "plugin/steering.h"
#include "plugin/tools/batch.h"

enum failure {
    FAILED,
    NO_MODEL,
    NO_BOX,
    MODEL_FAILED,
    TOOL_FAILED,
    TIMED_OUT,
    CANCELLED,
    REFUSED
};

struct agent {
    struct settings settings;
    struct link link;
    struct output output;
    struct box box;
    struct exports exports;
    struct toolbox toolbox;
    struct models models;
    struct context context;
    struct steering steering;
    struct budget budget;
    struct habits habits;
    struct work work;
    int64_t rounds;       /* Of tool calls, without those that only waited. */
    cubby_value *answer;  /* The last message without tool calls, or NULL. */
    bool own_words;       /* That answer is the agent's notice, and not the model's. */
    cubby_value *stopped; /* The commands that a stop has ended, or NULL. */
    enum failure failure; /* What was being done when the work failed. */
};

#endif
