/* Makes a round of tool calls small enough to keep, and fit for any provider. Pure.
 *
 * A round is a list: the model's message with its calls, if any, then a result for each. */
#ifndef PLUGIN_MEMORY_CONDENSE_H
#define PLUGIN_MEMORY_CONDENSE_H

#include <cubby/value.h>

/* The most bytes of one call's arguments and of one result, roughly. */
struct condense_limits {
    size_t argument_bytes, result_bytes;
};

/* What is within the limits stays byte for byte. A provider's signed fields go, and a
 * call without a result gets one that says so. The caller frees the round. */
cubby_value *condense_round(const cubby_value *round, struct condense_limits limits);

/* A part of a user's message, with a few words in place of a file or an image. */
cubby_value *condense_part(const cubby_value *part);

/* The round as lines of text, for a request in which its tools are not on offer. */
cubby_value *condense_to_text(const cubby_value *round);

size_t json_bytes(const cubby_value *value);

#endif
