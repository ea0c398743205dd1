/* One model's window, learned from the requests that it refuses and kept in the host's state.
 *
 * Where a host hides why a request failed, trials decide: the model is sent a few words, and then
 * filler. A trial holds nothing of the chat, so no content can pass for an overflow. */
#ifndef PLUGIN_MODEL_WINDOW_H
#define PLUGIN_MODEL_WINDOW_H

#include "plugin/model/model.h"
#include "plugin/settings.h"

/* No model has less. A smaller request never overflows. */
#define WINDOW_MIN_TOKENS 2048

struct window {
    struct models *models;
    const struct settings *settings;
    const cubby_value *choice;
    int64_t tokens;     /* As learned, or 0. */
    int64_t holds;      /* The most filler that it took lately, or 0. */
    int64_t checked_at; /* In seconds since the epoch. */
    bool reports_short; /* Its server reports fewer tokens than it reads. */
    bool only_streams;  /* It refuses to give an answer whole. */
    int64_t read;       /* The tokens that the server reported for the last request aside. */
    bool was_cut;       /* The last request was. */
    bool answers;       /* It has passed the trial of a few words in this run. */
};

/* With what is stored of the model. Makes no call. */
struct window window_open(struct models *models, const struct settings *settings,
                          const cubby_value *choice);

/* The tokens that one request may hold, by the settings and by what is learned; 0 for any. */
int64_t window_input_tokens(const struct window *window);

/* The text of the model's answer to a request with no tools, which the chat does not see. It may
 * take half of the run's remaining time. */
int window_ask_aside(struct window *window, const cubby_value *messages, cubby_value **text,
                     cubby_error *error);

/* Whether the model answers a few words, whole or else streamed. Makes two trials at most. */
bool window_answers(struct window *window);

/* Whether a request of `tokens` that failed so may have been too long. Makes only those trials. */
bool window_may_be_cause(struct window *window, int64_t tokens, const cubby_error *error);

/* Whether it was. Makes one more trial at most. */
bool window_is_cause(struct window *window, int64_t tokens, const cubby_error *error);

/* Takes a window that is too small for that request; false if it is no lower. Stores nothing. */
bool window_lower(struct window *window, int64_t tokens, const cubby_error *error);

/* After an answer to these messages and tools: learns the window if the server, as Ollama does, cut
 * them without a word. Makes a trial only if the tokens that it `reported` are too few. */
void window_check_cut(struct window *window, int64_t reported, const cubby_value *messages,
                      const cubby_value *tools);

/* Forgets the window if the model now takes much more. Makes a trial once an hour at most. */
void window_check_growth(struct window *window);

void window_store(struct window *window);

#endif
