/* `cubby box assign`: gives a box to the chat that has a reuse key. */
#include "tools/cli/commands/box.h"

#include "box/api/copy.h"
#include "system/terminal_text.h"

#include <stdio.h>
#include <string.h>

static const char *id_of(const cubby_value *box) {
    return cubby_get_string(box, "id", "");
}

static int rename_take(box_command *command, const cubby_value *box, cubby_value *data,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = data;
    cubby_object_set_take(request, "box", cubby_string(id_of(box)));
    return client_call(command->client, "rename", request, cubby_wait_for(BOX_CALL_MS), NULL,
                       error);
}

/* Leaves `holder` NULL if no other box of the same door and tenant has the key. */
static int find_holder(box_command *command, const cubby_value *box, const char *key,
                       cubby_value **holder, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF(
        {"door", cubby_value_ref(cubby_get(box, "door"))},
        {"tenant", cubby_value_ref(cubby_get(box, "tenant"))}, {"key", cubby_string(key)});
    CUBBY_TRY(
        client_call(command->client, "list", data, cubby_wait_for(BOX_CALL_MS), &reply, error));
    const cubby_value *boxes = cubby_get(reply, "boxes");
    if (cubby_count(boxes) == 1 && strcmp(id_of(cubby_at(boxes, 0)), id_of(box)) != 0) {
        *holder = cubby_value_ref(cubby_at(boxes, 0));
    }
    return 0;
}

/* The two may be on different replicas, so the files pass through a zip here. */
static int copy_files(box_command *command, const cubby_value *from, const cubby_value *to,
                      const char *folder, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *packed = NULL, *unpacked = NULL;
    CUBBY_AUTO_FREE char *zip = NULL;
    if (asprintf(&zip, "%s/cubby-XXXXXX.zip", getenv("TMPDIR") ?: "/var/tmp") < 0) {
        zip = NULL;
        return cubby_fail_memory(error);
    }
    CUBBY_AUTO_CLOSE int fd = mkstemps(zip, strlen(".zip"));
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot make %s", zip);
    }
    copy_job job = {command->client, id_of(from), ".", zip, true, .wait = cubby_wait_forever()};
    int result = client_copy_from(&job, &packed, error);
    if (result == 0 && cubby_get_int(packed, "files", 0) > 0) {
        job.box_id = id_of(to);
        job.box_path = folder;
        if ((result = client_copy_to(&job, &unpacked, error)) == 0) {
            printf("Its files were copied to /workspace/%s in the assigned box.\n", folder);
        }
    }
    unlink(zip);
    return result;
}

static int assign(box_command *command, const char *name, const char *key, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *holder = NULL;
    CUBBY_TRY(box_command_find(command, name, error));
    const cubby_value *box = command->box;
    cubby_text door = cubby_get_text(box, "door");
    if (!cubby_text_equals(door, "langbot") && !cubby_text_equals(door, "chat")) {
        return cubby_fail(error, CUBBY_INVALID, "only a chat's box can be assigned, and %s is %s's",
                          id_of(box), door.data);
    }
    CUBBY_TRY(find_holder(command, box, key, &holder, error));
    CUBBY_AUTO_VALUE cubby_value *aside = cubby_string_printf("replaced-%s", id_of(holder));
    if (holder) {
        CUBBY_TRY(
            rename_take(command, holder, CUBBY_OBJECT_OF({"name", cubby_value_ref(aside)}), error));
        printf("The box that the chat had is kept as %s.\n", cubby_as_text(aside).data);
    }
    CUBBY_TRY(rename_take(
        command, box,
        CUBBY_OBJECT_OF({"key", cubby_string(key)},
                        {"plain_key", cubby_value_ref(cubby_get_path(holder, "chat.plain_key"))}),
        error));
    if (holder && copy_files(command, holder, box, cubby_as_text(aside).data, error) < 0) {
        return cubby_error_prefix(error, "the box is assigned, but %s was not copied into it",
                                  cubby_as_text(aside).data);
    }
    CUBBY_AUTO_BUFFER cubby_buffer shown = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    terminal_text_append(&shown, cubby_text_of(key), false);
    printf("Box %s now belongs to %s.\n", id_of(box), cubby_buffer_text(&shown).data);
    return 0;
}

int box_assign_run(int argc, char **argv) {
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {
        "cubby box assign [OPTIONS] BOX KEY\n\n"
        "Gives a box to the chat with that reuse key, such as BOT:group_123. If the\n"
        "chat has a box already, that is kept, and its files are copied into a folder\n"
        "of this one.",
        .min_arguments = 2, .max_arguments = 2};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    char **words = command.line.arguments;
    if (words[1][0] == '\0') {
        return command_misuse("KEY must not be empty");
    }
    cubby_error error;
    return assign(&command, words[0], words[1], &error) < 0 ? command_fail(&error) : EXIT_DONE;
}
