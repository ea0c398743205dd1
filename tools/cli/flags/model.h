/* The flags that choose a command's model servers, and what is sent to them. */
#ifndef TOOLS_CLI_FLAGS_MODEL_H
#define TOOLS_CLI_FLAGS_MODEL_H

#include "tools/cli/command.h"
#include "tools/host/host.h"
#include "tools/model/model.h"

#define MODEL_LIST_MAX 16

typedef struct model_options {
    const char *url, *api, *key_variable, *reasoning;
    cubby_value *fields;
} model_options;

/* The command has its own flags for the models' names. */
extern const flag model_flags[];
#define MODEL_FLAG_GROUP(options) \
    { "The model's server", model_flags, (options) }

#define MODEL_FALLBACK_HELP \
    "Tried if those before it fail: NAME[,url=URL][,api=API][,key-env=VARIABLE]"

typedef struct model_list {
    host_model items[MODEL_LIST_MAX];
    size_t count;
    cubby_value *ids;
} model_list;

#define AUTO_MODEL_LIST CUBBY_CLEANUP(model_list_clear)
void model_list_clear(model_list *list);

/* Opens one more model, under an id that no other has. */
int model_list_add(model_list *list, const model_server *server, cubby_error *error);

/* Replaces a reasoning level as it was typed by its proper name. */
int model_level_parse(const char **level, cubby_error *error);

/* Opens a model for each of `choices`, which may be NULL: a name, and then any options as
 * docs/models.md gives them for a fallback. CUBBY_INVALID for a mistake in the flags. The keys
 * leave the environment, where a plugin or /proc would show them, whether used or not. */
int model_flags_open(const model_options *options, const cubby_value *choices, model_list *list,
                     cubby_error *error);

#endif
