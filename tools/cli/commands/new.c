/* `cubby new`: a folder with a small working plugin. */
#include "sdk/core/file.h"
#include "sdk/runner/manifest.h"
#include "system/installation.h"
#include "tools/cli/command.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define NAME_MARK "my-plugin"
#define AUTHOR_MARK "my-author"
#define MAX_TEMPLATE_BYTES ((size_t)1 << 20)

static const char *const file_names[] = {"CMakeLists.txt", "manifest.json", "plugin.c",
                                         "scenario.json"};

typedef struct new_options {
    const char *name;
    const char *author;
} new_options;

static const flag new_flags[] = {
    {"author", FLAG_STRING, offsetof(new_options, author), "NAME", "Its author, in the manifest"},
    {0},
};

static int file_make(const new_options *options, int folder_fd, const char *file_name,
                     cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer path = cubby_buffer_init(PATH_MAX);
    CUBBY_AUTO_BUFFER cubby_buffer source = cubby_buffer_init(MAX_TEMPLATE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer filled = cubby_buffer_init(MAX_TEMPLATE_BYTES);
    CUBBY_TRY(installation_path("share/cubby/template/", &path, error));
    cubby_buffer_append_string(&path, file_name);
    CUBBY_TRY(file_read(AT_FDCWD, path.data, &source, error));
    for (const char *at = cubby_buffer_text(&source).data; *at;) {
        if (strncmp(at, NAME_MARK, strlen(NAME_MARK)) == 0) {
            cubby_buffer_append_string(&filled, options->name);
            at += strlen(NAME_MARK);
        } else if (strncmp(at, AUTHOR_MARK, strlen(AUTHOR_MARK)) == 0) {
            cubby_buffer_append_string(&filled, options->author);
            at += strlen(AUTHOR_MARK);
        } else {
            cubby_buffer_append(&filled, at++, 1);
        }
    }
    CUBBY_TRY(cubby_buffer_check(&filled, file_name, error));
    return file_replace(folder_fd, file_name, cubby_buffer_text(&filled), 0644, error);
}

/* Leaves a whole plugin or nothing, and never writes into a folder that exists. */
static int folder_make(const new_options *options, cubby_error *error) {
    if (mkdir(options->name, 0777) < 0) {
        return cubby_fail_errno(error, "cannot make the folder %s", options->name);
    }
    CUBBY_AUTO_CLOSE int folder_fd = open(options->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = folder_fd < 0 ? cubby_fail_errno(error, "cannot open %s", options->name) : 0;
    size_t made = 0;
    while (status == 0 && made < CUBBY_COUNT(file_names)) {
        status = file_make(options, folder_fd, file_names[made++], error);
    }
    if (status < 0) {
        while (made > 0) {
            unlinkat(folder_fd, file_names[--made], 0);
        }
        rmdir(options->name);
    }
    return status;
}

static int next_steps_print(const char *name, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer prefix = cubby_buffer_init(PATH_MAX);
    CUBBY_AUTO_BUFFER cubby_buffer quoted = cubby_buffer_init((size_t)4 * PATH_MAX);
    CUBBY_TRY(installation_path("", &prefix, error));
    cubby_buffer_append_quoted(&quoted, cubby_buffer_text(&prefix));
    printf("Made the plugin %s. Build, test and pack it with:\n\n"
           "    cd %s\n"
           "    cmake -B build -DCMAKE_PREFIX_PATH=%s\n"
           "    cmake --build build\n"
           "    cubby test scenario.json\n"
           "    cubby pack build/%s.so\n",
           name, name, cubby_buffer_text(&quoted).data, name);
    return 0;
}

/* The name becomes a CMake target, and CMake keeps these for itself. */
static bool name_reserved(const char *name) {
    static const char *const reserved[] = {"all", "clean", "help", "install", "test", "package"};
    for (size_t i = 0; i < CUBBY_COUNT(reserved); i++) {
        if (strcmp(name, reserved[i]) == 0) {
            return true;
        }
    }
    return false;
}

static int new_run(int argc, char **argv) {
    new_options options = {.author = "me"};
    AUTO_COMMAND_LINE command_line line = {
        .usage = "cubby new [OPTIONS] NAME\n\n"
                 "Makes the folder NAME, with a plugin and a test scenario.",
        FLAG_GROUPS({"Options", new_flags, &options}),
        .min_arguments = 1,
        .max_arguments = 1};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    options.name = line.arguments[0];
    if (!manifest_name_valid(options.name) || !manifest_name_valid(options.author)) {
        return command_misuse("a plugin's name and its author must each be " MANIFEST_NAME_RULE);
    }
    if (name_reserved(options.name)) {
        return command_misuse("CMake reserves the name %s; pick another", options.name);
    }
    cubby_error error;
    if (folder_make(&options, &error) < 0 || next_steps_print(options.name, &error) < 0) {
        return command_fail(&error);
    }
    return EXIT_DONE;
}

COMMAND("new", "Start a plugin of your own", new_run);
