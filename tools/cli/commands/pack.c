/* `cubby pack`: a built plugin becomes a .lbpkg. */
#include "tools/package/pack.h"

#include "sdk/core/file.h"
#include "sdk/runner/manifest.h"
#include "system/installation.h"
#include "tools/cli/command.h"
#include "tools/package/archive.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef struct settings {
    const char *output;
    const char *manifest;
    cubby_value *notices;
} settings;

static const flag flags[] = {
    {"output", FLAG_STRING, offsetof(settings, output), "FILE",
     "The package to write, in place of NAME.lbpkg", 'o'},
    {"manifest", FLAG_STRING, offsetof(settings, manifest), "FILE",
     "The plugin's manifest, in place of ./manifest.json"},
    {"notice", FLAG_LIST, offsetof(settings, notices), "LIBRARY=FILE",
     "The licence notice of a library that no Debian package provides"},
    {0},
};

static int find_built(const char *manifest_path, cubby_buffer *plugin, cubby_error *error) {
    static const char *const folders[] = {"build", "build/lib", "."};
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    CUBBY_TRY(file_read_json(manifest_path, &manifest, error));
    CUBBY_TRY(manifest_validate(manifest, error));
    const char *name = cubby_get_string(manifest, "name", "");
    const char *slash = strrchr(manifest_path, '/');
    int project_size = slash != NULL ? (int)(slash + 1 - manifest_path) : 0;
    for (size_t i = 0; i < CUBBY_COUNT(folders); i++) {
        cubby_buffer_clear(plugin);
        cubby_buffer_printf(plugin, "%.*s%s/%s.so", project_size, manifest_path, folders[i], name);
        CUBBY_TRY(cubby_buffer_check(plugin, "the plugin's path", error));
        if (access(plugin->data, F_OK) == 0) {
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_NOT_FOUND,
                      "there is no build/%s.so: build the plugin, or give the path of its .so",
                      name);
}

/* Whether ./manifest.json is this plugin's, and not that of the project one happens to stand in. */
static bool is_project_of(const char *plugin) {
    CUBBY_AUTO_VALUE cubby_value *here = NULL;
    CUBBY_AUTO_VALUE cubby_value *built = NULL;
    cubby_error ignored;
    return file_read_json(PACKAGE_MANIFEST_PATH, &here, NULL) == 0 &&
           pack_read_manifest(plugin, &built, &ignored) == 0 &&
           cubby_value_equals(cubby_get(here, "name"), cubby_get(built, "name"));
}

/* Fills in what the command line left out. A found plugin's path is kept in `found`. */
static int choose_inputs(pack_options *options, cubby_buffer *found, cubby_error *error) {
    if (options->manifest == NULL &&
        (options->plugin != NULL ? is_project_of(options->plugin)
                                 : access(PACKAGE_MANIFEST_PATH, F_OK) == 0)) {
        options->manifest = PACKAGE_MANIFEST_PATH;
    }
    if (options->plugin == NULL) {
        CUBBY_TRY(options->manifest != NULL
                      ? find_built(options->manifest, found, error)
                      : installation_path("lib/cubby-agent.so", found, error));
        options->plugin = found->data;
    }
    return 0;
}

static int save(const char *path, cubby_text zip, cubby_error *error) {
    const char *slash = strrchr(path, '/');
    if (*(slash != NULL ? slash + 1 : path) == '\0') {
        return cubby_fail(error, CUBBY_INVALID, "-o takes a file's name, such as %sNAME.lbpkg",
                          path);
    }
    CUBBY_AUTO_VALUE cubby_value *folder =
        slash != NULL ? cubby_string_printf("%.*s", (int)(slash + 1 - path), path)
                      : cubby_string(".");
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, cubby_as_text(folder).data, 0777, &folder_fd, error));
    return file_replace(folder_fd, slash != NULL ? slash + 1 : path, zip, 0644, error);
}

static int pack(const pack_options *given, const char *output, cubby_error *error) {
    pack_options options = *given;
    CUBBY_AUTO_BUFFER cubby_buffer found = cubby_buffer_init(PATH_MAX);
    CUBBY_TRY(choose_inputs(&options, &found, error));
    CUBBY_AUTO_BUFFER cubby_buffer zip = cubby_buffer_init(ARCHIVE_MAX_BYTES);
    CUBBY_CLEANUP(package_clear) package packed = {0};
    CUBBY_TRY(pack_plugin(&options, &zip, &packed, error));

    CUBBY_AUTO_VALUE cubby_value *path =
        output != NULL
            ? cubby_string(output)
            : cubby_string_printf("%s.lbpkg", cubby_get_string(packed.manifest, "name", ""));
    CUBBY_TRY(save(cubby_as_text(path).data, cubby_buffer_text(&zip), error));
    CUBBY_AUTO_VALUE cubby_value *description = package_describe(&packed);
    printf("%s: %s\n", cubby_as_text(path).data, cubby_as_text(description).data);
    return 0;
}

static int run(int argc, char **argv) {
    settings given = {0};
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby pack [OPTIONS] [PLUGIN.so]\n\n"
                 "Without PLUGIN.so, packs what this folder's manifest.json was built into;\n"
                 "where there is no manifest.json, Cubby's own agent.",
        FLAG_GROUPS({"Options", flags, &given}),
        .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    CUBBY_AUTO_VALUE cubby_value *notices = cubby_object();
    for (size_t i = 0; i < cubby_count(given.notices); i++) {
        const char *notice = cubby_as_string(cubby_at(given.notices, i), "");
        const char *equals = strchr(notice, '=');
        if (equals == NULL) {
            return command_misuse("--notice takes LIBRARY=FILE, such as libfoo.so.1=COPYING");
        }
        cubby_text name = {notice, (size_t)(equals - notice)};
        cubby_object_set_text_take(notices, name, cubby_string(equals + 1));
    }
    pack_options options = {
        .plugin = line.argument_count > 0 ? line.arguments[0] : NULL,
        .manifest = given.manifest,
        .notices = notices,
    };
    cubby_error error = {0};
    return pack(&options, given.output, &error) < 0 ? command_fail(&error) : EXIT_DONE;
}

COMMAND("pack", "Build a plugin's package", run);
