/* The model's commands in LangBot, whose own runtime uses `sh` and knows nothing of the run's time
 * zone, and which passes on 4,000 characters of each stream. Pure but for a random name. */
#ifndef PLUGIN_TOOLS_LANGBOT_EXEC_H
#define PLUGIN_TOOLS_LANGBOT_EXEC_H

#include "plugin/zone/zone.h"

#include <cubby/value.h>

#define LANGBOT_OUTPUT_ROOT "/tmp/.cubby-output/"

/* Parameters for `exec` that run the model's command in bash and in the zone, and keep long output
 * in `*folder`. Parameters with no command are given back as they are, for LangBot to refuse. */
cubby_value *langbot_exec_wrap(const cubby_value *parameters, const struct zone *zone,
                               cubby_value **folder);

/* The result, with a notice that says where each stream that was cut is whole. */
cubby_value *langbot_exec_result(const cubby_value *result, const cubby_value *folder);

#endif
