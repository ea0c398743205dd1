/* `cubby box`: its verbs, what they share, and the simplest, `rm`, `stop` and `env`. */
#include "tools/cli/commands/box.h"

#include "system/terminal_text.h"
#include "tools/cli/box_labels.h"
#include "tools/cli/flags/variable.h"
#include "tools/cli/owner_process.h"
#include "tools/host/store/name_choice.h"

#include <stdio.h>
#include <string.h>

#define DELETE_MS 600000
#define CREATED_DOOR "chat"

static const flag service_flags[] = {
    {"box", FLAG_STRING, offsetof(box_command, url), "URL",
     "A running `cubby serve`, in place of a state folder. Its token comes from CUBBY_TOKEN"},
    {NULL},
};

static const flag create_flags[] = {
    {"create", FLAG_SWITCH, offsetof(box_command, create), NULL,
     "If no box has this name, make the one that `cubby chat` would use for that reuse key"},
    {NULL},
};

void box_command_clear(box_command *command) {
    cubby_value_clear(&command->box);
    client_clear(&command->client);
    command_line_clear(&command->line);
}

int box_command_parse(box_command *command, const box_verb *verb, int argc, char **argv) {
    /* This may own the folder of a stopped service, whose retention it does not know. */
    command->settings = engine_flags_default();
    command->settings.retention_ms = 0;

    flag_group groups[] = {{"Options", verb->flags, verb->options},
                           {"A missing box", verb->may_create ? create_flags : NULL, command},
                           {"Service", service_flags, command, true},
                           ENGINE_FLAG_GROUPS(&command->settings)};
    _Static_assert(sizeof groups == sizeof command->groups, "there is room for every group");
    command->line = (command_line){.usage = verb->usage,
                                   .groups = command->groups,
                                   .min_arguments = verb->min_arguments,
                                   .max_arguments = verb->max_arguments,
                                   .verbatim_after = verb->verbatim_after};
    for (size_t i = 0; i < CUBBY_COUNT(groups); i++) {
        if (groups[i].flags) {
            command->groups[command->line.group_count++] = groups[i];
        }
    }
    return command_line_parse(&command->line, argc, argv);
}

int box_command_connect(box_command *command, cubby_error *error) {
    if (command->client) {
        return 0;
    }
    const char *state_dir = command->settings.state_dir;
    if (!command->url && !command->create && access(state_dir, F_OK) < 0) {
        return cubby_fail_errno(error,
                                "name a state folder with --state, or a service with --box: "
                                "cannot open %s",
                                state_dir);
    }
    client_options options = {command->url, getenv("CUBBY_TOKEN"), &command->settings,
                              owner_process_start};
    return client_open(&options, cubby_wait_for(BOX_CALL_MS), &command->client, error);
}

static int open_take(box_command *command, cubby_value *key, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = key;
    cubby_object_set_take(data, "spec",
                          command->spec ? cubby_value_ref(command->spec) : cubby_object());
    return client_call(command->client, "open", data, cubby_wait_for(BOX_CALL_MS), NULL, error);
}

static int find(box_command *command, const char *name, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF({"name", cubby_string(name)});
    cubby_value_clear(&command->box);
    return client_call(command->client, "find", data, cubby_wait_for(BOX_CALL_MS), &command->box,
                       error);
}

cubby_value *box_command_search(box_command *command, const char *name) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL, *data = cubby_object();
    cubby_error error;
    client_call(command->client, "list", data, cubby_wait_for(BOX_CALL_MS), &reply, &error);
    return box_labels_search(command->settings.state_dir, cubby_get(reply, "boxes"), name);
}

/* Users choose such names, so the operator is told whose box it is. `error` stays if none fits. */
static int find_by_label(box_command *command, const char *name, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fits = box_command_search(command, name), *found = NULL;
    CUBBY_TRY(cubby_count(fits) ? name_choose(fits, "box", name, &found, error) : error->code);
    const char *id = cubby_get_string(found, "key", "");
    if (command->only_ids) {
        return cubby_fail(error, CUBBY_INVALID,
                          "nothing was deleted: users choose such names. If you mean the box of "
                          "%s, give its id, %s",
                          cubby_get_string(found, "shown", ""), id);
    }
    fprintf(stderr, "cubby: that is the box %s, of %s\n", id, cubby_get_string(found, "shown", ""));
    return find(command, id, error);
}

/* Such a box is its client's to make: a chat box of that name would never be seen. */
static int refuse_other_door(const char *name, cubby_error *error) {
    static const char *const prefixes[] = {"langbot/", "langsmith/", "mcp/", "openenv/"};
    for (size_t i = 0; i < CUBBY_COUNT(prefixes); i++) {
        if (cubby_text_starts_with(cubby_text_of(name), prefixes[i])) {
            return cubby_fail(error, CUBBY_NOT_FOUND,
                              "there is no box %s, and --create makes only chat boxes: have that "
                              "door's client use it first",
                              name);
        }
    }
    return 0;
}

int box_command_find(box_command *command, const char *name, cubby_error *error) {
    CUBBY_TRY(box_command_connect(command, error));
    int result = find(command, name, error);
    if (result == CUBBY_NOT_FOUND && !command->create) {
        result = find_by_label(command, name, error);
    } else if (result == CUBBY_NOT_FOUND) {
        CUBBY_TRY(refuse_other_door(name, error));
        bool prefixed = cubby_text_starts_with(cubby_text_of(name), CREATED_DOOR "/");
        const char *key = name + (prefixed ? strlen(CREATED_DOOR "/") : 0);
        cubby_value *variables = NULL;
        CUBBY_TRY(variable_flags_gather(&(variable_options){0}, &variables, error));
        CUBBY_TRY(open_take(command,
                            CUBBY_OBJECT_OF({"door", cubby_string(CREATED_DOOR)},
                                            {"name", cubby_string(key)}, {"variables", variables}),
                            error));
        return find(command, name, error);
    }
    if (result == 0 && command->spec) {
        return open_take(command, cubby_value_copy(command->box), error);
    }
    return result;
}

int box_command_call_take(const box_command *command, const char *action, cubby_value *data,
                          cubby_wait wait, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = data ? data : cubby_object();
    cubby_object_set_take(request, "box", cubby_value_ref(cubby_get(command->box, "id")));
    return client_call(command->client, action, request, wait, reply, error);
}

/* A box that cannot be found or ended does not spare the others. */
static int act_on_each(const char *action, const char *usage, int argc, char **argv) {
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {usage, .min_arguments = 1, .max_arguments = SIZE_MAX};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    cubby_error error;
    if (box_command_connect(&command, &error) < 0) {
        return command_fail(&error);
    }
    command.only_ids = strcmp(action, "delete") == 0;
    int status = EXIT_DONE;
    for (size_t i = 0; i < command.line.argument_count; i++) {
        if (box_command_find(&command, command.line.arguments[i], &error) < 0 ||
            box_command_call_take(&command, action, NULL, cubby_wait_for(DELETE_MS), NULL, &error) <
                0) {
            status = command_fail(&error);
        }
    }
    return status;
}

static int run_rm(int argc, char **argv) {
    return act_on_each(
        "delete",
        "cubby box rm [OPTIONS] BOX...\n\nStops boxes, and deletes them with their files.", argc,
        argv);
}

static int run_stop(int argc, char **argv) {
    return act_on_each(
        "stop", "cubby box stop [OPTIONS] BOX...\n\nEnds boxes' processes, and keeps their files.",
        argc, argv);
}

static int run_env(int argc, char **argv) {
    static const flag flags[] = {{"unset", FLAG_LIST, 0, "NAME", "A variable to remove"}, {NULL}};
    cubby_value *unset = NULL;
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box env [OPTIONS] BOX [NAME=VALUE...]\n\n"
                     "Sets variables in a box, for its running shell and Python too, and prints\n"
                     "the names of all.",
                     flags,
                     (void *)&unset,
                     .min_arguments = 1,
                     .max_arguments = SIZE_MAX,
                     .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    CUBBY_AUTO_VALUE cubby_value *changes = cubby_object();
    for (size_t i = 0; i < cubby_count(unset); i++) {
        cubby_object_set_text_take(changes, cubby_as_text(cubby_at(unset, i)), cubby_null());
    }
    cubby_error error;
    for (size_t i = 1; i < command.line.argument_count; i++) {
        if (variable_flags_set(changes, command.line.arguments[i], &error) < 0) {
            return command_misuse("%s", error.message);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    if (box_command_find(&command, command.line.arguments[0], &error) < 0 ||
        box_command_call_take(&command, "variables",
                              CUBBY_OBJECT_OF({"changes", CUBBY_MOVE(changes)}),
                              cubby_wait_for(BOX_CALL_MS), &reply, &error) < 0) {
        return command_fail(&error);
    }
    const cubby_value *names = cubby_get(reply, "names");
    for (size_t i = 0; i < cubby_count(names); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        terminal_text_append(&name, cubby_as_text(cubby_at(names, i)), false);
        puts(cubby_buffer_text(&name).data);
    }
    return EXIT_DONE;
}

static int run_box(int argc, char **argv) {
    const command *const verbs[] = {
        &(command){"ls", "List boxes, with their size, last use and last error", box_ls_run},
        &(command){"exec", "Run a command in a box", box_exec_run},
        &(command){"shell", "Open a shell in a box", box_shell_run},
        &(command){"cp", "Copy files into or out of a box", box_cp_run},
        &(command){"run", "Run a command in a box's lasting shell", box_tool_run},
        &(command){"python", "Run a cell in a box's lasting Python", box_tool_run},
        &(command){"browser", "Use a box's browser", box_tool_run},
        &(command){"files", "List a folder in a box", box_tool_run},
        &(command){"read", "Print a file's lines", box_tool_run},
        &(command){"write", "Replace a file, or some of its lines", box_tool_run},
        &(command){"edit", "Replace text in a file, and print the diff", box_tool_run},
        &(command){"undo", "Take back a file's last edit", box_tool_run},
        &(command){"act", "Run actions that come as JSON, for programs", box_act_run},
        &(command){"env", "Set a box's variables, or list their names", run_env},
        &(command){"assign", "Give a box to a chat", box_assign_run},
        &(command){"stop", "End boxes' processes, and keep their files", run_stop},
        &(command){"rm", "Delete boxes with their files", run_rm},
    };
    return command_dispatch("cubby box", verbs, CUBBY_COUNT(verbs), argc, argv);
}

COMMAND("box", "Work with boxes by hand", run_box);
