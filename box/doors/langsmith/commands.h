/* The one table of commands that both transports share. A command is known by its box and the id
 * that its client chose, and outlives the connection that started it. Any thread. */
#ifndef BOX_DOORS_LANGSMITH_COMMANDS_H
#define BOX_DOORS_LANGSMITH_COMMANDS_H

#include "box/doors/langsmith/transcript.h"

typedef struct command_table command_table;
typedef struct remote_command remote_command;

/* NULL without memory. */
command_table *command_table_new(void);

/* Let go of every command first. */
void command_table_free(command_table *table);

/* {commands_running, commands_kept, output_kept_bytes} */
cubby_value *command_table_counters(command_table *table);

typedef struct command_plan {
    process_spec process;
    int64_t idle_ms;         /* With no reader, until it is killed. -1 is never. */
    int64_t keep_ms;         /* From its end, until its output is dropped. -1 is never. */
    bool kill_on_disconnect; /* At once, when its last reader goes. */

    /* With no reader and a full buffer, the oldest output goes; else the command blocks. */
    bool ring;
} command_plan;

/* A hold on a command, which keeps its output and, for a reader, stops its idle clock. */
typedef struct command_hold {
    remote_command *command;
    transcript *output;
    process *process;
    bool reads;    /* Set by the holder, before it takes the hold. */
    bool finished; /* Set by a reader that has sent the command's end. */
} command_hold;

/* Holds the command with that id, starting it by `plan` if the id is new. With no plan, an unknown
 * id is CUBBY_NOT_FOUND. An id whose output has been dropped is CUBBY_EXISTS. Blocks. */
int command_hold_take(command_table *table, box *box, const char *id, const command_plan *plan,
                      command_hold *hold, cubby_error *error);

#define AUTO_HOLD CUBBY_CLEANUP(command_hold_clear)
void command_hold_clear(command_hold *hold);

/* Queues input that outlives the hold. Input that the command can no longer take is dropped. */
int command_feed(const command_hold *hold, cubby_text bytes, bool close, cubby_wait wait,
                 cubby_error *error);

#endif
