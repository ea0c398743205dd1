/* The model's calls of `exec`, `shell` and `python`. One that takes long, or during which a user
 * writes, gives a result that says "running" and goes on. The model can then call `wait`. */
#ifndef PLUGIN_COMMANDS_COMMANDS_H
#define PLUGIN_COMMANDS_COMMANDS_H

#include "plugin/commands/running.h"
#include "plugin/context/context.h"
#include "plugin/tools/catalog.h"

#define WAIT_TOOL "wait"

bool commands_serve(const char *tool);

/* Whether a call only looks after a command that is running already. */
bool commands_only_waits(const char *tool, const cubby_value *parameters);

/* Lets `exec` start a job in the background, where the host will report its end. */
void commands_offer_background(const struct running *running, struct catalog *catalog);

/* Adds the `wait` tool once there is something to wait for. */
void commands_offer_wait(const struct running *running, struct catalog *catalog);

/* Blocks, and gives the call's result; or NULL, with the reason in `why`. The box must be prepared.
 * If the run must stop, the command stays in the list. */
cubby_value *commands_call(struct running *running, const char *tool, const cubby_value *parameters,
                           cubby_buffer *why);

/* Tells the model of the commands that earlier turns left. */
void commands_recall(const struct running *running, struct context *context);

/* At an answer. What the run has left with `&` is no job if it listens on a port by now: nobody
 * waits for a server's end. */
void commands_release_servers(struct running *running);

/* Whether an answer comes too early to end the run, since the model still has a command to see to.
 */
bool commands_are_owed(const struct running *running);

/* Whether the run leaves a job whose end gets a turn, so that its files are yet to come. */
bool commands_go_on(const struct running *running);

/* After such an answer, tells the model how the command is doing. If it was answering a user's
 * message, this first goes on waiting. */
void commands_hold(struct running *running, struct context *context);

#endif
