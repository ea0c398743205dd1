/* A scenario's own way into boxes, past the plugin and the faults. `box_name` is an id, or null for
 * a chat that has used none. Any thread; the calls block. */
#ifndef TOOLS_HARNESS_INSPECT_H
#define TOOLS_HARNESS_INSPECT_H

#include "tools/harness/stage.h"

/* Gives {exit_code, stdout, stderr}. */
int inspect_run(const stage *self, const cubby_value *box_name, const cubby_value *command,
                cubby_value **result, cubby_error *error);

/* Gives {path: {size, sha256, text?, mode} or null} for each key of `paths`. */
int inspect_files(const stage *self, const cubby_value *box_name, const cubby_value *paths,
                  cubby_value **files, cubby_error *error);

int inspect_stop(const stage *self, const cubby_value *box_name, cubby_error *error);

/* Gives the description of every box. */
int inspect_boxes(const stage *self, cubby_value **boxes, cubby_error *error);

#endif
