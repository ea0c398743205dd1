/* `cubby bot init`. Answers become the file's text, and it is that text which is read and tried. */
#include "sdk/core/file.h"
#include "tools/admin/doctor/finding.h"
#include "tools/bot/platforms/types.h"
#include "tools/cli/bot/prompt.h"
#include "tools/cli/bot/trial.h"
#include "tools/cli/bot/verbs.h"

#include <cubby/encoding.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

typedef struct setup {
    const bot_paths *paths;
    const platform_type *type;
    cubby_value *url, *token, *admin, *model_url, *model_key, *model_name;
} setup;

static void setup_clear(setup *self) {
    cubby_value *answers[] = {self->url,       self->token,     self->admin,
                              self->model_url, self->model_key, self->model_name};
    for (size_t i = 0; i < CUBBY_COUNT(answers); i++) {
        cubby_value_free(answers[i]);
    }
}

/* A JSON string is a YAML string too. An empty answer is left out. */
static void write_key(cubby_buffer *out, const char *key, const cubby_value *answer) {
    if (cubby_as_text(answer).size > 0) {
        cubby_buffer_printf(out, "%s: ", key);
        cubby_json_write(out, answer, NULL);
        cubby_buffer_append_string(out, "\n");
    }
}

static void write_platform(const setup *self, cubby_buffer *out) {
    cubby_buffer_printf(out, "platforms:\n  - type: %s\n", self->type->name);
    if (!cubby_text_equals(cubby_as_text(self->url), self->type->default_url ?: "")) {
        write_key(out, "    url", self->url);
    }
    write_key(out, "    token", self->token);
    CUBBY_AUTO_VALUE cubby_value *admins = cubby_as_text(self->admin).size
                                               ? CUBBY_ARRAY_OF(cubby_value_ref(self->admin))
                                               : cubby_array();
    cubby_buffer_printf(out, "    admins: ");
    cubby_json_write(out, admins, NULL);
    cubby_buffer_printf(out, "\n    allow: []  # Other people or chats, each in quotes\n");
}

static void write_model(const setup *self, cubby_buffer *out) {
    cubby_buffer_append_string(out, "model:\n  vision: true  # false if it takes no images\n");
    write_key(out, "  url", self->model_url);
    write_key(out, "  name", self->model_name);
    write_key(out, "  key", self->model_key);
}

static int ask_type(setup *self, cubby_error *error) {
    puts("Where will the bot chat?");
    for (size_t i = 0; platform_types[i]; i++) {
        printf("  %zu. %-10s%s\n", i + 1, platform_types[i]->name, platform_types[i]->title);
    }
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *answer = NULL;
        CUBBY_TRY(prompt_ask("Platform", false, &answer, error));
        const char *typed = cubby_as_string(answer, "");
        for (size_t i = 0; platform_types[i]; i++) {
            const platform_type *type = platform_types[i];
            char number[24];
            snprintf(number, sizeof number, "%zu", i + 1);
            if (strcmp(typed, number) == 0 || strcasecmp(typed, type->name) == 0 ||
                (strlen(typed) > 1 && strncasecmp(typed, type->title, strlen(typed)) == 0)) {
                self->type = type;
                self->url = cubby_string(type->default_url ?: "");
                return 0;
            }
        }
        puts("Type one of those names, or its number.");
    }
}

/* At a second try, it would push the reason for the failure up the screen. */
static void explain(bool is_first, const char *help) {
    if (is_first) {
        printf("\n%s\n", help);
    }
}

static int ask_login(setup *self, cubby_error *error) {
    bool is_first = !self->token;
    explain(is_first, self->type->url_help);
    CUBBY_TRY(prompt_ask("URL", false, &self->url, error));
    explain(is_first, self->type->token_help);
    return prompt_ask("Token (not shown)", true, &self->token, error);
}

static int ask_model(setup *self, cubby_error *error) {
    explain(
        !self->model_url,
        "The model's server may have the API of OpenAI, Anthropic or Ollama. Its URL looks like\n"
        "https://api.openai.com/v1 or http://127.0.0.1:11434/v1.");
    CUBBY_TRY(prompt_ask("Model's URL", false, &self->model_url, error));
    CUBBY_TRY(prompt_ask("Model's name", false, &self->model_name, error));
    return prompt_ask("Model's key, if it needs one (not shown)", true, &self->model_key, error);
}

typedef struct stage {
    int (*ask)(setup *self, cubby_error *error);
    void (*write)(const setup *self, cubby_buffer *out);
    void (*try)(const bot_config *config, cubby_value *findings);
} stage;

static bool works(const setup *self, const stage *which) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    which->write(self, &text);
    AUTO_BOT_CONFIG bot_config config = {0};
    bot_config_parse(&(bot_paths){NULL, self->paths->state}, cubby_buffer_text(&text), &config);
    CUBBY_AUTO_VALUE cubby_value *findings = cubby_array();
    for (size_t i = 0; i < cubby_count(config.file.mistakes); i++) {
        trial_note_take(findings, "answer", "failed",
                        cubby_value_ref(cubby_at(config.file.mistakes, i)));
    }
    if (cubby_count(findings) == 0) {
        puts("Trying it...");
        (void)fflush(stdout);
        which->try(&config, findings);
    }
    return !findings_failed(findings);
}

/* The question between two tries keeps a script's later lines from being taken for a token. */
static int settle(setup *self, const stage *which, cubby_error *error) {
    do {
        CUBBY_TRY(which->ask(self, error));
        if (works(self, which)) {
            return 0;
        }
    } while (prompt_agree("Try again?", true));
    return cubby_fail(error, CUBBY_CANCELLED, "the bot is not set up");
}

static int ask_admin(setup *self, cubby_error *error) {
    printf("\nOnly an admin, and those whom an admin lets in, can talk to the bot.\n%s\n",
           self->type->id_help);
    for (;;) {
        CUBBY_TRY(
            prompt_ask("Your own id, or nothing to get a code later", false, &self->admin, error));
        const char *id = cubby_as_string(self->admin, "*");
        if (!id[0] || platform_id_fits(self->type->person_ids, id)) {
            return 0;
        }
        printf("That is not a person's id on %s.\n", self->type->title);
        cubby_value_clear(&self->admin);
    }
}

static int ask_to_replace(const char *path, bool *agreed, cubby_error *error) {
    struct stat status;
    if (*agreed || lstat(path, &status) < 0) {
        return 0;
    }
    if (S_ISDIR(status.st_mode)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is a folder; --config takes a file", path);
    }
    printf("%s is there already.\n", path);
    *agreed = prompt_agree("Replace it?", false);
    return *agreed ? 0 : cubby_fail(error, CUBBY_EXISTS, "the file stays as it is");
}

static int write_file(const setup *self, int folder_fd, const char *name, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    cubby_buffer_append_string(&text,
                               "# After a change, run `cubby bot check`, and restart the bot.\n");
    write_platform(self, &text);
    write_model(self, &text);
    cubby_buffer_append_string(&text, "boxes:\n"
                                      "  network: off  # public lets boxes use the internet\n");
    CUBBY_TRY(cubby_buffer_check(&text, "the file", error));
    return file_replace(folder_fd, name, cubby_buffer_text(&text), 0600, error);
}

static int set_up(setup *self, cubby_error *error) {
    const char *given = self->paths->config;
    bool replaces = false;
    CUBBY_TRY(bot_paths_check(self->paths, error));
    CUBBY_TRY(ask_to_replace(given, &replaces, error));
    CUBBY_AUTO_FREE char *path = realpath(given, NULL) ?: strdup(given);
    CUBBY_AUTO_FREE char *copy = path ? strdup(path) : NULL;
    if (!copy) {
        return cubby_fail_memory(error);
    }
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, dirname(copy), 0700, &folder_fd, error));
    if (faccessat(folder_fd, ".", W_OK, 0) < 0) {
        return cubby_fail_errno(error, "cannot write %s", given);
    }
    CUBBY_TRY(ask_type(self, error));
    CUBBY_TRY(settle(self, &(stage){ask_login, write_platform, trial_platforms}, error));
    CUBBY_TRY(settle(self, &(stage){ask_model, write_model, trial_models}, error));
    CUBBY_TRY(ask_admin(self, error));
    CUBBY_TRY(ask_to_replace(given, &replaces, error));
    return write_file(self, folder_fd, basename(path), error);
}

static void add_flag(cubby_buffer *out, const char *flag, const char *value, const char *usual) {
    if (strcmp(value, usual) != 0) {
        cubby_buffer_printf(out, " %s ", flag);
        cubby_buffer_append_quoted(out, cubby_text_of(value));
    }
}

static void say_what_to_run(const setup *self) {
    bot_paths usual = bot_paths_default();
    CUBBY_AUTO_BUFFER cubby_buffer flags = cubby_buffer_init(DOCUMENT_MAX_BYTES);
    add_flag(&flags, "--config", self->paths->config, getenv("CUBBY_CONFIG") ?: usual.config);
    add_flag(&flags, "--state", self->paths->state, getenv("CUBBY_STATE") ?: usual.state);
    const char *words = cubby_buffer_text(&flags).data;
    printf("\nWrote %s. See that boxes work here, and then start the bot:\n\n"
           "  %s bot check%s\n  %s bot%s\n",
           self->paths->config, program_invocation_name, words, program_invocation_name, words);
    if (cubby_as_text(self->admin).size == 0) {
        puts(
            "\nIt will print a code. Send that to the bot in a private chat, to become its admin.");
    }
}

int bot_init(const bot_paths *paths) {
    CUBBY_CLEANUP(setup_clear) setup self = {paths};
    cubby_error error;
    if (set_up(&self, &error) < 0) {
        cubby_error_prefix(&error, "nothing was written");
        return command_fail(&error);
    }
    say_what_to_run(&self);
    return EXIT_DONE;
}
