/* Takes one person out of what other people's messages, and our agent's state, hold of them. Pure.
 *
 * It finds only what the host or the agent put there under the person's id. What somebody else has
 * said about them in their own words stays. */
#ifndef TOOLS_BOT_FORGET_REDACT_H
#define TOOLS_BOT_FORGET_REDACT_H

#include <cubby/value.h>

typedef struct redaction {
    const char *person;
    cubby_value *events;  /* The ids of their messages in the history, as keys. */
    cubby_buffer answers; /* The letters and digits of the answers to them. */
} redaction;

redaction redaction_init(const char *person);
void redaction_clear(redaction *self);

/* Notes a message of the history that is the person's, or an answer to one. */
void redaction_add(redaction *self, const char *event, const cubby_value *message);

/* The value without their notes, records of work, running commands, overheard lines and mentions,
 * and without quotations of them or of the answers to them. */
cubby_value *redact(const redaction *self, const cubby_value *value);

#endif
