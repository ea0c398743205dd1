/* A plugin with an ABI that no cubby knows yet. */
#include <cubby/plugin.h>

__attribute__((visibility("default"))) const cubby_plugin_abi cubby_plugin_entry = {99};
