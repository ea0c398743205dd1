/* Where libyaml's functions are found. */
#include "tools/bot/libyaml.h"

#include "system/library.h"

#define NAME(name) "yaml_" #name,

libyaml_functions libyaml;

int libyaml_load(cubby_error *error) {
    static const char *const names[] = {LIBYAML_FUNCTIONS(NAME) NULL};
    static library self = {"libyaml-0.so.2", "libyaml-0-2", names, &libyaml};
    return library_load(&self, error);
}
