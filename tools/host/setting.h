/* A plugin's settings as a person types them. Pure, for any thread. */
#ifndef TOOLS_HOST_SETTING_H
#define TOOLS_HOST_SETTING_H

#include <cubby/value.h>

/* Reads {KEY: text} by the types in the manifest. CUBBY_INVALID names an unknown key, with those
 * that there are, or a value of the wrong type. */
int settings_from_text(const cubby_value *manifest, const cubby_value *typed, cubby_value **config,
                       cubby_error *error);

#endif
