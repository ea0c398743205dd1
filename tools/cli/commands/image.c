/* `cubby image`: named root file systems for boxes. */
#include "box/engine/image.h"

#include "box/api/client.h"
#include "box/engine/snapshot.h"
#include "box/tree/tarball.h"
#include "sdk/core/file.h"
#include "tools/cli/flags/engine.h"
#include "tools/cli/owner_process.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define CALL_MS 60000

typedef struct image_command {
    engine_settings settings;
    char **arguments;
    int state_fd;
    cubby_value *boxes;
} image_command;

static int fill_from_source(void *user, int root_fd, const account *owner, cubby_error *error) {
    const image_command *self = user;
    const char *path = self->arguments[1];
    CUBBY_AUTO_CLOSE int source =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct statvfs disk;
    if (source < 0 || fstat(source, &status) < 0 || fstatvfs(root_fd, &disk) < 0) {
        return cubby_fail_errno(error, "cannot open it");
    }
    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize) - self->settings.min_free_disk_bytes;
    tree_target target = {root_fd, owner->uid, owner->gid, MAX(1, MIN(room, MAX_IMAGE_BYTES))};
    if (!S_ISDIR(status.st_mode)) {
        return tarball_unpack(source, &target, error);
    }
    CUBBY_AUTO_FREE char *folder = realpath(path, NULL);
    CUBBY_AUTO_FREE char *state = realpath(self->settings.state_dir, NULL);
    size_t size = folder == NULL ? 0 : strlen(folder);
    if (size <= 1 || state == NULL ||
        (strncmp(state, folder, size) == 0 && strchr("/", state[size]) != NULL)) {
        return cubby_fail(error, CUBBY_INVALID, "it holds the state folder, which no box may see");
    }
    return tree_clone(source, &target, cubby_wait_forever(), error);
}

static int add(image_command *self, cubby_error *error) {
    CUBBY_AUTO_CLOSE int boxes_fd = openat(self->state_fd, "boxes", O_RDONLY | O_CLOEXEC);
    account owner;
    CUBBY_TRY(account_choose(&self->settings, boxes_fd, &owner, error));
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* libarchive reads names by the locale. */
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    if (image_add(self->state_fd, self->arguments[0], &owner, fill_from_source, self, &image,
                  error) < 0) {
        return cubby_error_prefix(error, "cannot add %s", self->arguments[1]);
    }
    puts(cubby_get_string(image, "id", ""));
    return 0;
}

static size_t users_count(const cubby_value *records, const cubby_value *image) {
    size_t count = 0;
    for (size_t i = 0; i < cubby_count(records); i++) {
        count +=
            cubby_value_equals(cubby_get(cubby_at(records, i), "image"), cubby_get(image, "name"));
    }
    return count;
}

static int list(image_command *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *images = NULL;
    CUBBY_TRY(image_list(self->state_fd, &images, error));
    printf("%-36s  %9s  %5s  %s\n", "SNAPSHOT ID", "SIZE", "BOXES", "NAME");
    for (size_t i = 0; i <= cubby_count(images); i++) {
        const cubby_value *image = i == 0 ? NULL : cubby_at(images, i - 1);
        printf("%-36s  %5lld MiB  %5zu  %s\n", cubby_get_string(image, "id", SNAPSHOT_BASE_ID),
               (long long)howmany(cubby_get_int(image, "size_bytes", 0), 1 << 20),
               users_count(self->boxes, image),
               cubby_get_string(image, "name", SNAPSHOT_BASE_NAME));
    }
    return 0;
}

static int remove_image(image_command *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *image = NULL;
    CUBBY_AUTO_VALUE cubby_value *snapshots = NULL;
    CUBBY_TRY(image_find(self->state_fd, self->arguments[0], &image, error));
    CUBBY_TRY(snapshot_list_stored(self->state_fd, &snapshots, error));
    size_t box_count = users_count(self->boxes, image),
           snapshot_count = users_count(snapshots, image);
    if (box_count + snapshot_count > 0) {
        return cubby_fail(error, CUBBY_BUSY,
                          "%s is used by boxes (%zu) and snapshots (%zu); delete those first",
                          self->arguments[0], box_count, snapshot_count);
    }
    return image_remove(self->state_fd, image, error);
}

/* Going through the engine also makes the state folder, and checks its format. */
static int state_read(image_command *self, cubby_error *error) {
    AUTO_CLIENT client *owner = NULL;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_wait wait = cubby_wait_for(CALL_MS);
    CUBBY_TRY(client_check_state_user(self->settings.state_dir, error));
    client_options options = {.settings = &self->settings, .start_owner = owner_process_start};
    CUBBY_TRY(client_open(&options, wait, &owner, error));
    CUBBY_TRY(client_call(owner, "list", NULL, wait, &reply, error));
    self->boxes = cubby_value_ref(cubby_get(reply, "boxes"));
    return folder_open_made(AT_FDCWD, self->settings.state_dir, 0700, &self->state_fd, error);
}

static int run_verb(const char *usage, size_t argument_count,
                    int (*act)(image_command *self, cubby_error *error), int argc, char **argv) {
    image_command self = {.settings = engine_flags_default(), .state_fd = -1};
    self.settings.retention_ms = 0; /* A stopped service's own is not known here. */
    AUTO_COMMAND_LINE command_line line = {usage, FLAG_GROUPS(ENGINE_STATE_GROUP(&self.settings)),
                                           .min_arguments = argument_count,
                                           .max_arguments = argument_count};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    self.arguments = line.arguments;
    cubby_error error;
    bool failed = state_read(&self, &error) < 0 || act(&self, &error) < 0;
    cubby_fd_clear(&self.state_fd);
    cubby_value_free(self.boxes);
    return failed ? command_fail(&error) : EXIT_DONE;
}

static int run_add(int argc, char **argv) {
    return run_verb("cubby image add [OPTIONS] NAME FOLDER|TARBALL|-", 2, add, argc, argv);
}

static int run_ls(int argc, char **argv) {
    return run_verb("cubby image ls [OPTIONS]", 0, list, argc, argv);
}

static int run_rm(int argc, char **argv) {
    return run_verb("cubby image rm [OPTIONS] NAME", 1, remove_image, argc, argv);
}

static int run(int argc, char **argv) {
    const command *const verbs[] = {
        &(command){"add", "Add a root file system from a folder or a tarball", run_add},
        &(command){"ls", "List the images and the base, with their snapshot ids", run_ls},
        &(command){"rm", "Remove an image that nothing uses", run_rm},
    };
    return command_dispatch("cubby image", verbs, CUBBY_COUNT(verbs), argc, argv);
}

COMMAND("image", "Keep named root file systems for boxes", run);
