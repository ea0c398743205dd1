/* One scenario being played: its host, and what its steps have seen so far. */
#ifndef TOOLS_HARNESS_STAGE_H
#define TOOLS_HARNESS_STAGE_H

#include "tools/host/host.h"

#define STAGE_DEFAULT_CHAT "main"

/* Reads a command line of the flags for boxes. False once it has printed what is wrong. */
typedef bool box_flags_reader(int argc, char **argv, engine_settings *settings);

typedef struct stage_options {
    const char *path;   /* Of the scenario. */
    const char *folder; /* Empty, and the stage's to fill. */
    const char *plugin; /* For a scenario that names none; NULL is our agent. */
    box_flags_reader *read_box_flags;
    bool json;
    bool verbose;
    cubby_wait wait;
} stage_options;

/* Only the thread that plays the steps changes it, and never while a turn runs. */
typedef struct stage {
    const stage_options *options;
    cubby_value *scenario;
    host_options hosting;
    host *host;
    cubby_value *manifest; /* The plugin's, or null. */
    cubby_value *applied;  /* The faults that some call has met. */
    cubby_value *turns;    /* What each turn so far observed, and its facts. */
    cubby_value *boxes;    /* {chat: the id of the box that it used last} */
    cubby_buffer report;   /* The differences found. */
} stage;

/* Plays a scenario, printing to stdout why it failed, if it does. */
bool stage_play(const stage_options *options);

/* A new object: what any step's placeholders can name. */
cubby_value *stage_scope(const stage *self);

/* Fills the pattern and compares each of its keys. CUBBY_INVALID with the report added to. */
int stage_expect(stage *self, const cubby_value *pattern, const cubby_value *scope,
                 const cubby_value *observed, cubby_error *error);

#endif
