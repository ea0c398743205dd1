/* A plugin's settings as a person types them. Pure, for any thread. */
#ifndef TOOLS_HOST_SETTING_H
#define TOOLS_HOST_SETTING_H

#include <cubby/value.h>

/* {KEY: its entry in the manifest}, for every setting that there is. */
cubby_value *settings_fields(const cubby_value *manifest);

/* Reads {KEY: text} by the types in the manifest. CUBBY_INVALID names an unknown key, with those
 * that there are, a value of the wrong type, or one that is not among a choice's options. */
int settings_from_text(const cubby_value *manifest, const cubby_value *typed, cubby_value **config,
                       cubby_error *error);

/* The first of those checks alone, for {KEY: value}. */
int settings_check_keys(const cubby_value *manifest, const cubby_value *settings,
                        cubby_error *error);

#endif
