/* Arguments of the wrong type, such as "true" for true, brought to what a JSON schema asks. Pure.
 */
#ifndef PLUGIN_TOOLS_CONVERT_H
#define PLUGIN_TOOLS_CONVERT_H

#include <cubby/value.h>

/* What the schema allows stays as it is, and so does what has no plain reading: the tool refuses
 * that. An optional member that is null or "", where its type allows neither, is dropped. The
 * caller frees the result. */
cubby_value *convert_by_schema(const cubby_value *value, const cubby_value *schema);

#endif
