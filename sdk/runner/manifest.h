/* A plugin's manifest.json, and the manifests that LangBot wants. Pure functions, any thread. */
#ifndef SDK_RUNNER_MANIFEST_H
#define SDK_RUNNER_MANIFEST_H

#include <cubby/value.h>

#define MANIFEST_FORMAT 1
#define MANIFEST_RUNNER_NAME "default"

/* Where LangBot's manifests say that a package keeps its files, and the classes in them. */
#define MANIFEST_PLUGIN_PATH "manifest.yaml"
#define MANIFEST_PLUGIN_CODE_PATH "main.py"
#define MANIFEST_PLUGIN_CLASS "CubbyPlugin"
#define MANIFEST_ICON_PATH "assets/icon.svg"
#define MANIFEST_RUNNER_FOLDER "components/runner/"
#define MANIFEST_RUNNER_PATH MANIFEST_RUNNER_FOLDER MANIFEST_RUNNER_NAME ".yaml"
#define MANIFEST_RUNNER_CODE_PATH MANIFEST_RUNNER_FOLDER MANIFEST_RUNNER_NAME ".py"
#define MANIFEST_RUNNER_CLASS "CubbyRunner"

/* Whether `name` may be an author or a plugin's name, and so a part of a path or a URL. */
#define MANIFEST_NAME_RULE \
    "1 to 64 ASCII letters, digits, '-' or '_', starting with a letter or digit"
bool manifest_name_valid(const char *name);

/* CUBBY_INVALID names the field and what it should hold. Refuses a newer format. */
int manifest_validate(const cubby_value *manifest, cubby_error *error);

/* Parses the text of a manifest.json, and validates it. */
int manifest_parse(cubby_text text, cubby_value **manifest, cubby_error *error);

/* Gives {plugin, runner}: the documents at MANIFEST_PLUGIN_PATH and MANIFEST_RUNNER_PATH. */
cubby_value *manifest_to_langbot(const cubby_value *manifest);

#endif
