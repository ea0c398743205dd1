/* The events of a run: the growing message, the tool calls and the ending. Each is cut to fit a
 * frame. */
#ifndef PLUGIN_OUTPUT_H
#define PLUGIN_OUTPUT_H

#include "plugin/link.h"

struct output {
    struct link *link;
    bool streams;
    bool marks_interim; /* The host keeps only the last answer, and those that are marked. */
    cubby_buffer text;  /* All that the model has said in this run. */
    size_t turn_start;  /* Where the current turn begins in it. */
    bool changed;       /* Since the last delta. */
    int64_t not_before_ms, sequence;
    cubby_value *held; /* Tool events that wait, after a cancel, for the files to go first. */
};

void output_init(struct output *output, struct link *link);
void output_clear(struct output *output);

/* Adds text to the current turn, and sends a delta if one is due. */
void output_add_text(struct output *output, cubby_text text);

/* When output_flush next has something to send, or CUBBY_NEVER. */
int64_t output_due_ms(const struct output *output);
void output_flush(struct output *output);

/* Sends a turn's last delta, with its tool calls if there are any. */
void output_end_turn(struct output *output, const cubby_value *calls);

/* `call` is one of a message's tool calls. A completion has a result object or an error text. */
void output_call_started(struct output *output, const cubby_value *call,
                         const cubby_value *parameters);
void output_call_completed(struct output *output, const cubby_value *call,
                           const cubby_value *result, const cubby_value *error);

/* Whether the final message can hold all of a text. */
bool output_holds(cubby_text text);

/* Marks an answer after which the run goes on, for a host that would keep only the last one. With
 * `waits`, a command is running. Gives whether the host takes such answers, and this was one. */
bool output_interim(struct output *output, cubby_text text, bool waits);

/* Sends the run's one final message. `fields` are the provider's, or NULL. */
void output_message(struct output *output, cubby_text text, const cubby_value *fields,
                    const cubby_value *file_ids);

/* The last event. `usage` may be NULL. */
void output_completed_take(struct output *output, const char *reason, cubby_value *usage);
void output_failed_take(struct output *output, const char *code, const char *message,
                        bool retryable, cubby_value *usage);

#endif
