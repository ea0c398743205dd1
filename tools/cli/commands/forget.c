/* `cubby forget`: finds whom the operator means, shows what will go, and asks. */
#include "box/engine/state.h"
#include "system/terminal_text.h"
#include "tools/bot/forget/erase.h"
#include "tools/cli/bot/prompt.h"
#include "tools/cli/bot/section.h"
#include "tools/cli/bot/verbs.h"
#include "tools/cli/commands/box.h"
#include "tools/cli/log/audit_lines.h"
#include "tools/cli/owner_process.h"
#include "tools/host/store/name_choice.h"
#include "tools/host/store/names.h"

#include <fcntl.h>
#include <stdio.h>

#define CONNECT_MS 60000
#define DELETE_MS 600000

typedef struct forget_command {
    bot_paths paths;
    const char *url;
    bool person, chat, yes;

    document file;
    engine_settings settings;
    eraser work;
} forget_command;

#define AT(member) offsetof(forget_command, member)

static const flag own_flags[] = {
    {"person", FLAG_SWITCH, AT(person), NULL, "NAME is a person"},
    {"chat", FLAG_SWITCH, AT(chat), NULL, "NAME is a chat"},
    {"yes", FLAG_SWITCH, AT(yes), NULL, "Do not ask", 'y'},
    {NULL},
};

static const flag service_flags[] = {
    {"box", FLAG_STRING, AT(url), "URL",
     "The `cubby serve` that has the boxes, in place of the one in the bot's file. Its token comes "
     "from CUBBY_TOKEN"},
    {NULL},
};

static const char usage[] =
    "cubby forget [OPTIONS] NAME\n\n"
    "Deletes all that is kept about a person or a chat, after showing what that is. NAME is a "
    "name\n"
    "or an id, as `cubby usage` shows them, or a LangBot chat as `cubby box ls` does. The bot may\n"
    "be running.";

static void forget_command_clear(forget_command *self) {
    client_clear(&self->work.boxes);
    database_clear(&self->work.database);
    cubby_fd_clear(&self->work.folder_fd);
    document_clear(&self->file);
}

static const char *box_key_text(const forget_command *self, const char *key) {
    const cubby_value *boxes = section_get(self->file.root, "boxes");
    return cubby_as_string(node_value(section_get(boxes, key)), NULL);
}

/* Only two keys are read, so that the shell needs none of the variables that hold other tokens. A
 * file that cannot be read might name a service, whose boxes would then be missed. */
static int read_service(forget_command *self, client_options *options, cubby_error *error) {
    if (access(self->paths.config, F_OK) < 0 && errno == ENOENT) {
        return 0;
    }
    CUBBY_TRY(bot_file_read(self->paths.config, &self->file, error));
    const char *url = box_key_text(self, "url"), *token = box_key_text(self, "token");
    if (url && !(url[0] && token && token[0])) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s names a box service, but its url or token is empty here; set the "
                          "variables that the file uses for them",
                          self->paths.config);
    }
    options->url = url;
    options->token = token;
    return 0;
}

/* Else the rows that say which boxes are whose would go, and the boxes would stay. */
static int check_boxes_are_here(const forget_command *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_AUTO_VALUE cubby_value *store = cubby_string_printf("%s/" STATE_STORE, self->paths.state);
    if (!self->work.database || access(cubby_as_string(store, ""), F_OK) == 0) {
        return 0;
    }
    CUBBY_TRY(database_run_take(self->work.database,
                                "SELECT 1 FROM turns WHERE reuse_key NOT NULL LIMIT 1", NULL, &rows,
                                error));
    return cubby_count(rows) == 0 ? 0
                                  : cubby_fail(error, CUBBY_INVALID,
                                               "these chats have their boxes in a service; name "
                                               "the bot's file with --config, or give --box");
}

/* This may own the folder of a stopped bot, whose retention it does not know. */
static int connect_boxes(forget_command *self, bool of_bot, cubby_error *error) {
    self->settings = engine_flags_default();
    self->settings.state_dir = self->paths.state;
    self->settings.retention_ms = 0;
    client_options options = {self->url, getenv("CUBBY_TOKEN"), &self->settings,
                              owner_process_start};
    CUBBY_TRY(of_bot && !self->url ? read_service(self, &options, error) : 0);
    CUBBY_TRY(options.url ? 0 : check_boxes_are_here(self, error));
    return client_open(&options, cubby_wait_for(CONNECT_MS), &self->work.boxes, error);
}

/* A folder that only `cubby serve` uses has no chats, and gets no database for them. */
static int open_chats(forget_command *self, cubby_error *error) {
    if (!self->url && access(self->paths.state, F_OK) < 0) {
        return cubby_fail_errno(error, "name a state folder with --state: cannot open %s",
                                self->paths.state);
    }
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/chat", self->paths.state);
    self->work.folder_fd = open(cubby_as_string(path, ""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->work.folder_fd < 0) {
        return errno == ENOENT ? 0
                               : cubby_fail_errno(error, "cannot open %s/chat", self->paths.state);
    }
    CUBBY_TRY(host_open_database(self->paths.state, &self->work.database, error));
    return eraser_scrub(&self->work, error);
}

/* One who has never been answered is known only to the rules of access. */
static int find_stranger(database *chats, const char *typed, cubby_value **found,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    CUBBY_TRY(database_run_take(chats,
                                "SELECT DISTINCT account, id FROM (SELECT account, id, name"
                                " FROM strangers UNION SELECT account, id, name FROM access"
                                " WHERE id NOT GLOB 'forgotten-*') WHERE trim(?1)"
                                " IN (id, account || ':' || id) OR name = trim(?1) COLLATE NOCASE",
                                CUBBY_ARRAY_OF(cubby_string(typed)), &rows, error));
    if (cubby_count(rows) > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "more than one person fits; name one as ACCOUNT:ID, from `cubby bot "
                          "people`");
    }
    *found = cubby_count(rows) ? cubby_value_ref(cubby_at(rows, 0)) : NULL;
    return 0;
}

/* Leaves `found` NULL if nothing fits. A private chat goes by its person's name, and is a part of
 * what is theirs. */
static int find_target(const forget_command *self, const char *typed, cubby_value **found,
                       cubby_error *error) {
    database *chats = self->work.database;
    CUBBY_AUTO_VALUE cubby_value *person = NULL, *chat = NULL;
    int code = self->chat ? 0 : names_find_person(chats, typed, &person, error);
    CUBBY_TRY(code == CUBBY_NOT_FOUND ? 0 : code);
    code = self->person ? 0 : names_find_chat(chats, typed, &chat, error);
    CUBBY_TRY(code == CUBBY_NOT_FOUND || person ? 0 : code);
    bool is_another = chat ? !cubby_value_equals(cubby_get(chat, "sender"), cubby_get(person, "id"))
                           : code == CUBBY_INVALID;
    if (person && is_another) {
        return cubby_fail(error, CUBBY_INVALID,
                          "that fits a person and a chat; say which with --person or --chat");
    }
    *found = person ? CUBBY_MOVE(person) : CUBBY_MOVE(chat);
    return *found || self->chat ? 0 : find_stranger(chats, typed, found, error);
}

static int confirm(const forget_command *self, const cubby_buffer *summary, cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(summary, "the list of what will go", error));
    fputs(summary->data, stdout);
    fflush(stdout);
    return self->yes || prompt_agree("Delete it?", false)
               ? 0
               : cubby_fail(error, CUBBY_CANCELLED,
                            "nothing was deleted. Answer yes, or give --yes");
}

static void say_slow(void) {
    fputs("Waiting for the bot, which first lets other members' turns end. It will go on if you "
          "stop this command.\n",
          stderr);
}

static int forget_found(forget_command *self, const cubby_value *found, cubby_error *error) {
    const char *account = cubby_get_string(found, "account", NULL);
    const char *id = cubby_get_string(found, "id", "");
    bool is_chat = !account || cubby_get(found, "is_group");
    forget_target target = {account, is_chat ? id : NULL, is_chat ? NULL : id};
    const eraser *work = &self->work;
    CUBBY_TRY(connect_boxes(self, account != NULL, error));
    AUTO_FORGET_PLAN forget_plan plan = {0};
    CUBBY_TRY(forget_plan_make(&plan, work->database, work->boxes, target,
                               cubby_wait_for(CONNECT_MS), error));
    CUBBY_AUTO_VALUE cubby_value *shown =
        (is_chat ? names_of_chat : names_of_person)(work->database, account, id);
    CUBBY_AUTO_BUFFER cubby_buffer summary = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&summary, "Forgetting the %s %s.\n",
                        !is_chat                                   ? "person"
                        : cubby_get_bool(found, "is_group", false) ? "group"
                                                                   : "chat",
                        cubby_as_text(shown).data);
    CUBBY_TRY(forget_plan_describe(&plan, false, &summary, error));
    CUBBY_TRY(confirm(self, &summary, error));
    int code =
        account ? eraser_order(work, target, say_slow, error) : eraser_run_local(work, id, error);
    return code < 0 ? cubby_error_prefix(error, "it did not finish, so run this again") : 0;
}

/* A chat whose box has expired, or was removed, is still in the audit log. */
static int find_in_audit(const forget_command *self, const char *typed, cubby_value **box,
                         cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *chats = cubby_array(), *people = cubby_array(), *chat = NULL;
    CUBBY_TRY(audit_lines_survey(self->paths.state, chats, people, error));
    CUBBY_TRY(name_choose(chats, "chat", typed, &chat, error));
    *box = CUBBY_OBJECT_OF({"door", cubby_string("langbot")},
                           {"tenant", cubby_value_ref(cubby_get(chat, "tenant"))},
                           {"name", cubby_value_ref(cubby_get(chat, "box"))});
    return 0;
}

static int refuse_unknown(const forget_command *self, const char *typed, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *people = NULL, *chats = NULL;
    if (self->work.database) {
        CUBBY_TRY(self->chat ? 0 : names_list_people(self->work.database, &people, error));
        CUBBY_TRY(self->person ? 0 : names_list_chats(self->work.database, &chats, error));
    }
    CUBBY_AUTO_VALUE cubby_value *person = name_hint(people, typed),
                                 *chat = name_hint(chats, typed);
    terminal_text_append(&words, cubby_text_of(typed), false);
    return cubby_fail(error, CUBBY_NOT_FOUND,
                      "no %s has the name or id \"%s\"%s\n`cubby usage` lists them.",
                      self->person ? "person"
                      : self->chat ? "chat"
                                   : "person or chat",
                      cubby_buffer_text(&words).data,
                      cubby_as_string(cubby_as_text(person).size ? person : chat, ""));
}

/* Of a LangBot chat, only the box and its lines in the audit log are ours. */
static int forget_langbot_chat(forget_command *self, const char *typed, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer words = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(connect_boxes(self, false, error));
    box_command finder = {self->url, self->settings, .client = self->work.boxes};
    int code = box_command_find(&finder, typed, error);
    CUBBY_AUTO_VALUE cubby_value *box = finder.box;
    code = code == CUBBY_NOT_FOUND ? find_in_audit(self, typed, &box, error) : code;
    CUBBY_TRY(code == CUBBY_NOT_FOUND ? 0 : code);
    if (self->person || !cubby_text_equals(cubby_get_text(box, "door"), "langbot")) {
        return refuse_unknown(self, typed, error);
    }
    cubby_buffer_append_string(&words, "Forgetting the LangBot chat ");
    terminal_text_append(&words, cubby_text_of(typed), false);
    cubby_buffer_printf(&words,
                        ".\nThis will be deleted, and cannot be brought back:\n- its box, with "
                        "every file in it (%s)\n- its lines in the audit log\n"
                        "Its history and notes are LangBot's: delete them there.\n",
                        cubby_get_string(box, "id", "it is gone already"));
    CUBBY_TRY(confirm(self, &words, error));
    return forget_box(self->work.boxes, box, cubby_wait_for(DELETE_MS), error);
}

static int forget_typed(forget_command *self, const char *typed, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(open_chats(self, error));
    CUBBY_TRY(self->work.database ? find_target(self, typed, &found, error) : 0);
    return found ? forget_found(self, found, error) : forget_langbot_chat(self, typed, error);
}

static int run(int argc, char **argv) {
    CUBBY_CLEANUP(forget_command_clear)
    forget_command self = {bot_paths_default(),
                           .work = {.folder_fd = -1, .wait = cubby_wait_forever()}};
    AUTO_COMMAND_LINE command_line line = {usage,
                                           FLAG_GROUPS({"Forgetting", own_flags, &self},
                                                       BOT_PATH_GROUP(&self.paths),
                                                       {"Service", service_flags, &self}),
                                           1, 1, .takes_negatives = true};
    COMMAND_TRY(command_line_parse(&line, argc, argv));
    if (self.person && self.chat) {
        return command_misuse("give --person or --chat, not both");
    }
    if (cubby_text_trim(cubby_text_of(line.arguments[0])).size == 0) {
        return command_misuse("NAME is empty");
    }
    cubby_error error;
    if (forget_typed(&self, line.arguments[0], &error) < 0) {
        return command_fail(&error);
    }
    puts("Done.");
    return EXIT_DONE;
}

COMMAND("forget", "Delete all that is kept about a person or a chat", run);
