/* The flags of every command that holds an engine. Each may also come from a CUBBY_* variable.
 *
 *   engine_settings settings = engine_flags_default();
 *   flag_group groups[] = {{"Options", own_flags, &options}, ENGINE_FLAG_GROUPS(&settings)}; */
#ifndef TOOLS_CLI_FLAGS_ENGINE_H
#define TOOLS_CLI_FLAGS_ENGINE_H

#include "box/engine/settings.h"
#include "tools/cli/command.h"

#include <limits.h>

/* The target of each is an engine_settings. */
extern const flag engine_state_flags[];
extern const flag engine_box_flags[];
extern const flag engine_proxy_flags[];

/* --state alone, for a command that only finds the folder's owner. */
#define ENGINE_STATE_GROUP(settings) \
    { "State", engine_state_flags, (settings), true }

#define ENGINE_FLAG_GROUPS(settings)                                               \
    ENGINE_STATE_GROUP(settings), {"Boxes", engine_box_flags, (settings), true}, { \
        "The boxes' proxy", engine_proxy_flags, (settings), true                   \
    }

/* The engine's defaults, with the state folder at $XDG_STATE_HOME/cubby or ~/.local/state/cubby.
 * Call it before starting threads. */
engine_settings engine_flags_default(void);

/* Writes $VARIABLE/NAME, or ~/USUAL/NAME if that variable is not an absolute path. */
void user_folder_path(char path[PATH_MAX], const char *variable, const char *usual,
                      const char *name);

#endif
