/* What stands between one turn and its host: it plays the model, applies the faults, and records
 * what the plugin does. The host calls it on many threads. */
#ifndef TOOLS_HARNESS_RECORDER_H
#define TOOLS_HARNESS_RECORDER_H

#include "tools/host/host.h"
#include "tools/model/kind.h"

typedef struct recorder {
    model model; /* The script, with the scenario's placeholders added to the run's. */
    model *script;
    cubby_value *scope;
    cubby_value *faults;

    pthread_mutex_t lock; /* For all below. */
    pthread_cond_t changed;
    int64_t *fault_hits;
    cubby_value *applied; /* Each of `faults` that has been, once. */
    cubby_value *events;
    cubby_value *dropped;
    cubby_value *calls;
    cubby_value *timeline; /* Events, and calls as they begin and again as they end. */
    cubby_error mistake;   /* The first in the scenario's own placeholders, if its code is set. */
    bool ended;
} recorder;

/* Clear it even after a failure, and only when its turn is freed. */
int recorder_init(recorder *self, const cubby_value *replies, const cubby_value *faults,
                  const cubby_value *scope, cubby_error *error);
void recorder_clear(recorder *self);

/* For a host whose turns each have a recorder as their `user`. */
host_observer recorder_observe;
host_interceptor recorder_intercept;

/* A new object: the recorder's scope with the turn's facts so far. */
cubby_value *recorder_scope(const recorder *self, host_turn *turn);

/* Blocks until something in the timeline matches. Fails if the turn ends without. */
int recorder_await(recorder *self, const cubby_value *pattern, cubby_wait wait, cubby_error *error);

/* Sets events, dropped, calls, requests, tools and results in `observed`; or gives the mistake. */
int recorder_report(recorder *self, cubby_value *observed, cubby_error *error);

#endif
