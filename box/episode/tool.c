/* What a model is told about a step. */
#include "box/episode/tool.h"

const tool step_tool = {
    .name = "run_command",
    .description = "Run a command in the task's bash, which keeps its directory, variables and "
                   "background jobs. Gives its output and the task's score so far. Each call uses "
                   "up one of a limited number of steps.",
    .parameters =
        (const field[]){
            {"command", FIELD_ANY_STRING | FIELD_REQUIRED, "Shell text. It gets no input."},
            {0},
        },
    .changes = true,
};
