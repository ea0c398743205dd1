/* Asking the run's models. */
#ifndef PLUGIN_MODEL_MODEL_H
#define PLUGIN_MODEL_MODEL_H

#include "plugin/habits/written_call.h"
#include "plugin/model/usage.h"
#include "plugin/output.h"

struct models {
    struct link *link;
    struct output *output;
    bool remove_think;
    bool allows_examples;       /* See written_call.h. */
    cubby_value *choices;       /* As settings_models gives them. */
    const cubby_value *serving; /* The first to answer, once one has. */
    struct usage usage;

    /* Of the last turn. */
    int64_t turn_tokens;     /* As the model reported them, or 0. */
    size_t shown;            /* Bytes of its text that the output has. */
    bool committed;          /* It had begun its answer. */
    cubby_value *broken_off; /* Its text and a notice, if it failed after some; else NULL. */
    struct written_call scan;
    bool wrote_call; /* Its text had a call in it. The message stops short of that. */
    bool overflowed; /* The last model refused the request as too long. */
};

void models_clear(struct models *models);

/* Takes one turn with one of the choices, showing its text as it comes, and gives the assistant's
 * message. `last` says that no other will be tried. */
int models_ask_one(struct models *models, const cubby_value *choice, const cubby_model_query *query,
                   bool last, cubby_value **message, cubby_error *error);

/* The text of an answer that the chat does not see, without its reasoning. The caller frees it and
 * the usage, which may be set on failure too. */
int models_ask_aside(struct models *models, const cubby_model_query *query, bool streams,
                     cubby_value **text, cubby_value **usage, cubby_error *error);

cubby_model_query models_query(const struct models *models, const cubby_value *choice,
                               const cubby_value *messages, const cubby_value *tools);

#endif
