/* Environments: folders that each define graded tasks, as docs/environments.md describes. Once
 * loaded they do not change, and any thread may read them. */
#ifndef BOX_EPISODE_ENVIRONMENT_H
#define BOX_EPISODE_ENVIRONMENT_H

#include <cubby/value.h>

#define ENVIRONMENT_MANIFEST "environment.json"
#define ENVIRONMENT_FORMAT 1
#define MAX_ENVIRONMENTS 32

/* Below the installation's prefix. */
#define BUNDLED_ENVIRONMENTS "share/cubby/environments"

typedef struct environment {
    char *path; /* Absolute, with no link. */
    int folder_fd;
    bool bundled;
    cubby_value *manifest; /* Checked, with its defaults. It holds the members below. */

    const char *name, *description, *default_task;
    const char *folder;       /* Where the agent's work is, inside a box. */
    const char *start;        /* Shell text that starts the work's service. */
    const cubby_value *tasks; /* {name: description} */
    uint16_t port;
    int64_t max_steps, command_ms, start_ms, program_ms;
} environment;

typedef struct environment_set {
    environment members[MAX_ENVIRONMENTS];
    size_t count;
} environment_set;

#define AUTO_ENVIRONMENTS CUBBY_CLEANUP(environment_set_clear)
void environment_set_clear(environment_set *set);

/* Adds the environment in `folder`. An error names the file and the cause. */
int environment_set_add(environment_set *set, const char *folder, cubby_error *error);

/* Adds the environments inside `bundled`, which may be NULL or missing, and those in the array
 * `folders`. Each that is broken adds a line to `problems`. One of `folders` takes the place of a
 * bundled one of its name. */
void environment_set_load(environment_set *set, const char *bundled, const cubby_value *folders,
                          cubby_value *problems);

/* NULL if there is none. */
const environment *environment_find(const environment_set *set, const char *name);

/* CUBBY_UNAVAILABLE, saying what to install, if the machine lacks something that it requires. */
int environment_check_needs(const environment *self, cubby_error *error);

/* CUBBY_INVALID, listing the tasks, unless it has this one. */
int environment_check_task(const environment *self, const char *task, cubby_error *error);

#endif
