/* One tool call, from the model's words to its result. */
#ifndef PLUGIN_TOOLS_JOB_H
#define PLUGIN_TOOLS_JOB_H

#include "plugin/tools/batch.h"
#include "plugin/tools/result.h"

struct job {
    const cubby_value *call;
    const cubby_value *tool; /* From the catalog; NULL if it is not offered. */
    const char *name;
    cubby_value *parameters, *refusal; /* One or the other, before it starts. */
    bool in_box, alone;
    size_t max_chars;
    bool only_waits;   /* For a command that is running already. */
    bool goes_on;      /* Its command is still running, though the model meant to wait for it. */
    cubby_value *sent; /* The parameters as the host got them. */
    cubby_request request;
    struct result result;
};

/* `job` starts as zeros, and borrows `call`. The caller sets `max_chars`. */
void job_init(struct job *job, const struct toolbox *toolbox, const cubby_value *call);
void job_clear(struct job *job);

/* Gives true if the job now waits for the host, and false if it is over. */
bool job_start(struct job *job, struct toolbox *toolbox);

/* Takes the reply if it has come. With `stop`, one that has not is given up for that reason. */
void job_finish(struct job *job, struct toolbox *toolbox, const cubby_error *stop);

#endif
