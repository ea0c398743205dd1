/* The agent's commands, in its box's lasting shell. */
#ifndef BOX_EPISODE_COMMAND_H
#define BOX_EPISODE_COMMAND_H

#include "box/engine/engine.h"

#define MAX_COMMAND_BYTES ((size_t)128 << 10)

typedef struct agent_shell {
    box *box;           /* Borrowed, as is the next. */
    const char *folder; /* Where a new shell starts. */
    bool started;
} agent_shell;

/* Runs shell text with no input, and gives {stdout, stderr, exit_code, current_dir}. One that runs
 * out of time is interrupted, and keeps its output. One thread at a time; blocks. */
int agent_shell_run(agent_shell *self, cubby_text command, int64_t timeout_ms, cubby_wait wait,
                    cubby_value **result, cubby_error *error);

#endif
