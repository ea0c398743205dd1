/* `cubby bot allow`, `deny` and `people`. They change the chat database, which a running bot reads
 * at every message. */
#include "sdk/core/file.h"
#include "tools/bot/access/strangers.h"
#include "tools/bot/platforms/types.h"
#include "tools/cli/bot/section.h"
#include "tools/cli/bot/verbs.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

typedef struct people_command {
    bot_paths paths;
    const char *account;
    bool admin;

    command_line line;
    document file;
    cubby_value *kept;
    access_account accounts[BOT_MAX_ACCOUNTS];
    size_t count;
    database *database;
} people_command;

static void people_command_clear(people_command *self) {
    database_clear(&self->database);
    cubby_value_clear(&self->kept);
    document_clear(&self->file);
    command_line_clear(&self->line);
}

static const flag flags[] = {
    {"admin", FLAG_SWITCH, offsetof(people_command, admin), NULL, "Make them an admin too"},
    {"account", FLAG_STRING, offsetof(people_command, account), "NAME",
     "One of the file's platforms, by its `name`, or else its `type`"},
    {NULL},
};

static const cubby_value *read_ids(people_command *self, const cubby_value *node) {
    CUBBY_AUTO_VALUE cubby_value *items = section_items(node);
    cubby_value *ids = cubby_array();
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *id = node_value(cubby_at(items, i));
        if (cubby_as_text(id).size > 0) {
            cubby_array_push_take(ids, cubby_value_ref(id));
        }
    }
    cubby_array_push_take(self->kept, ids);
    return ids;
}

static const char *read_name(people_command *self, const cubby_value *platform) {
    const cubby_value *node = section_get(platform, "name");
    cubby_value *name = cubby_string_text(
        cubby_as_text(node_value(node) ?: node_value(section_get(platform, "type"))));
    cubby_array_push_take(self->kept, name);
    char *letters = (char *)cubby_as_text(name).data;
    for (char *letter = letters; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return letters;
}

int bot_file_read(const char *path, document *file, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, path, &text, error));
    *file = document_parse(path, cubby_buffer_text(&text));
    if (!file->root && cubby_count(file->mistakes) > 0) {
        return cubby_fail(error, CUBBY_INVALID, "%s",
                          cubby_as_text(cubby_at(file->mistakes, 0)).data);
    }
    return 0;
}

/* Only the lists are read, so that the shell needs none of the variables that hold tokens. */
static int read_accounts(people_command *self, cubby_error *error) {
    CUBBY_TRY(bot_file_read(self->paths.config, &self->file, error));
    CUBBY_AUTO_VALUE cubby_value *items = section_items(section_get(self->file.root, "platforms"));
    self->kept = cubby_array();
    for (size_t i = 0; i < cubby_count(items) && self->count < BOT_MAX_ACCOUNTS; i++) {
        const cubby_value *platform = cubby_at(items, i);
        const char *name = read_name(self, platform);
        if (name[0] && (!self->account || strcasecmp(self->account, name) == 0)) {
            self->accounts[self->count++] =
                (access_account){name, read_ids(self, section_get(platform, "admins")),
                                 read_ids(self, section_get(platform, "allow")),
                                 platform_type_named(cubby_as_string(
                                     node_value(section_get(platform, "type")), ""))};
        }
    }
    return self->count > 0
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "%s has no platform%s%s", self->paths.config,
                            self->account ? " named " : "", self->account ?: "");
}

static int open_all(people_command *self, const char *usage, const flag *own, size_t max_arguments,
                    int argc, char **argv) {
    self->paths = bot_paths_default();
    AUTO_COMMAND_LINE command_line line = {
        usage, FLAG_GROUPS(BOT_PATH_GROUP(&self->paths), {"Access", own, self}),
        .min_arguments = max_arguments > 0, .max_arguments = max_arguments,
        .takes_negatives = true};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    self->line = (command_line){.arguments = line.arguments, .argument_count = line.argument_count};
    cubby_error error;
    if (read_accounts(self, &error) < 0) {
        return command_misuse("%s", error.message);
    }
    if (access(self->paths.state, F_OK) < 0 && errno == ENOENT) {
        fprintf(stderr, "cubby: %s is a new state folder. If the bot has another, use --state\n",
                self->paths.state);
    }
    return host_open_database(self->paths.state, &self->database, &error) < 0 ? command_fail(&error)
                                                                              : -1;
}

/* An id means somebody else on each account, but a code is one account's. */
static int choose_account(const people_command *self, const char *typed, roster *chosen,
                          cubby_error *error) {
    bool is_code = code_read(cubby_text_of(typed), STRANGER_CODE_LETTERS).text[0];
    if (!is_code && self->count > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the bot has several platforms: say which with --account, as in "
                          "--account %s",
                          self->accounts[0].name);
    }
    CUBBY_AUTO_VALUE cubby_value *waiting = NULL;
    for (size_t i = 0; !waiting && i < self->count; i++) {
        *chosen = (roster){self->database, &self->accounts[i]};
        CUBBY_TRY(strangers_find(chosen, typed, &waiting, error));
    }
    return 0;
}

static int change_each(const people_command *self, standing wanted) {
    int status = EXIT_DONE;
    for (size_t i = 0; i < self->line.argument_count; i++) {
        const char *typed = self->line.arguments[i];
        CUBBY_AUTO_BUFFER cubby_buffer said = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        roster chosen = {self->database, self->accounts};
        cubby_error error;
        if (choose_account(self, typed, &chosen, &error) < 0 ||
            roster_change(&chosen, (roster_order){typed, wanted, true}, &said, &error) < 0) {
            cubby_error_prefix(&error, "%s", typed);
            status = command_fail(&error);
        } else {
            printf("%s: %s\n", chosen.account->name, cubby_buffer_text(&said).data);
        }
    }
    return status;
}

int bot_allow_run(int argc, char **argv) {
    CUBBY_CLEANUP(people_command_clear) people_command self = {0};
    COMMAND_TRY(open_all(&self,
                         "cubby bot allow [OPTIONS] CODE|ID...\n\n"
                         "Lets people or groups talk to the bot. A running bot obeys at once.",
                         flags, SIZE_MAX, argc, argv));
    return change_each(&self, self.admin ? STANDING_ADMIN : STANDING_ALLOWED);
}

int bot_deny_run(int argc, char **argv) {
    CUBBY_CLEANUP(people_command_clear) people_command self = {0};
    COMMAND_TRY(open_all(&self,
                         "cubby bot deny [OPTIONS] CODE|ID...\n\n"
                         "Shuts people or groups out. A running bot obeys at once.",
                         flags + 1, SIZE_MAX, argc, argv));
    return change_each(&self, STANDING_DENIED);
}

int bot_people_run(int argc, char **argv) {
    CUBBY_CLEANUP(people_command_clear) people_command self = {0};
    COMMAND_TRY(open_all(&self,
                         "cubby bot people [OPTIONS]\n\n"
                         "Lists the admins, those who are in or out, and those who wait.",
                         flags + 1, 0, argc, argv));
    for (size_t i = 0; i < self.count; i++) {
        CUBBY_AUTO_BUFFER cubby_buffer list = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        cubby_error error;
        if (roster_append_all(&(roster){self.database, &self.accounts[i]}, SIZE_MAX, &list,
                              &error) < 0) {
            return command_fail(&error);
        }
        printf("%s%s\n%s", i > 0 ? "\n" : "", self.accounts[i].name, cubby_buffer_text(&list).data);
    }
    return EXIT_DONE;
}
