/* Finds and reads a skill's SKILL.md, and lists the files beside it. */
#include "tools/bot/skills/skill_folder.h"

#include "sdk/core/file.h"
#include "tools/bot/skills/skill_text.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define SKILL_FILE "SKILL.md"
#define MAX_LISTED 40
#define MAX_LISTED_IN_FOLDER 12
#define MAX_LISTED_DEPTH 3

/* How skills that were written for other agents name their own folder. */
static const char *const own_folder_marks[] = {"${CLAUDE_SKILL_DIR}", "{baseDir}"};

static int is_shown(const struct dirent *entry) {
    static const char *const litter[] = {".",           "..",       ".git",      "node_modules",
                                         "__pycache__", "__MACOSX", "lost+found"};
    bool shown = true;
    for (size_t i = 0; i < CUBBY_COUNT(litter); i++) {
        shown &= strcmp(entry->d_name, litter[i]) != 0;
    }
    return shown;
}

cubby_value *skill_folder_names(const char *folder, bool with_dots) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_shown, versionsort);
    cubby_value *names = cubby_array();
    for (int i = 0; i < count; i++) {
        if (with_dots || entries[i]->d_name[0] != '.') {
            cubby_array_push_take(names, cubby_string(entries[i]->d_name));
        }
        free(entries[i]);
    }
    free(entries);
    return names;
}

cubby_value *skill_folder_file(const char *folder) {
    CUBBY_AUTO_VALUE cubby_value *usual = cubby_string_printf("%s/" SKILL_FILE, folder);
    if (access(cubby_as_string(usual, ""), F_OK) == 0 || errno == EACCES) {
        return CUBBY_MOVE(usual);
    }
    CUBBY_AUTO_VALUE cubby_value *names = skill_folder_names(folder, false);
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        if (strcasecmp(name, SKILL_FILE) == 0) {
            return cubby_string_printf("%s/%s", folder, name);
        }
    }
    return NULL;
}

/* A link in a skill that somebody else wrote must not show the model a file of this machine. */
int skill_folder_read(const char *folder, cubby_value **skill, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file = skill_folder_file(folder);
    CUBBY_AUTO_FREE char *real = realpath(cubby_as_string(file, ""), NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0) {
        return cubby_fail_errno(error, "cannot read " SKILL_FILE);
    }
    if (!cubby_text_starts_with(cubby_text_of(real), folder) || real[strlen(folder)] != '/') {
        return cubby_fail(error, CUBBY_DENIED,
                          SKILL_FILE " is a link out of its folder; link the whole folder instead");
    }
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)SKILL_MAX_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, SKILL_FILE " must be a file of at most 256 KiB");
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(SKILL_MAX_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, real, &text, error));
    return skill_text_parse(cubby_buffer_text(&text), skill, error) < 0
               ? cubby_error_prefix(error, SKILL_FILE)
               : 0;
}

static void list_files(cubby_buffer *out, const char *folder, const char *path, int depth,
                       int *room) {
    CUBBY_AUTO_VALUE cubby_value *names = skill_folder_names(folder, false);
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        if (*room <= 0 || (depth > 1 && i == MAX_LISTED_IN_FOLDER)) {
            cubby_buffer_printf(out, "(and more in %s)\n", path);
            return;
        }
        CUBBY_AUTO_VALUE cubby_value *source = cubby_string_printf("%s/%s", folder, name);
        CUBBY_AUTO_VALUE cubby_value *shown = cubby_string_printf("%s/%s", path, name);
        struct stat status;
        bool is_folder =
            lstat(cubby_as_string(source, ""), &status) == 0 && S_ISDIR(status.st_mode);
        if (is_folder && depth < MAX_LISTED_DEPTH) {
            list_files(out, cubby_as_string(source, ""), cubby_as_string(shown, ""), depth + 1,
                       room);
        } else {
            cubby_buffer_printf(out, "%s%s\n", cubby_as_string(shown, ""), is_folder ? "/" : "");
            --*room;
        }
    }
}

static void append_instructions(cubby_buffer *out, const char *rest, const char *path) {
    while (*rest) {
        size_t marked = 0;
        for (size_t i = 0; i < CUBBY_COUNT(own_folder_marks); i++) {
            size_t size = strlen(own_folder_marks[i]);
            marked = strncmp(rest, own_folder_marks[i], size) == 0 ? size : marked;
        }
        size_t size = marked ?: 1 + strcspn(rest + 1, "${");
        cubby_buffer_append_text(out, marked ? cubby_text_of(path) : (cubby_text){rest, size});
        rest += size;
    }
}

/* The instructions come last, since a long result is cut at its end. */
int skill_folder_present(const char *folder, const char *path, const char *preface,
                         cubby_value **text, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *skill = NULL;
    CUBBY_TRY(skill_folder_read(folder, &skill, error));
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&out,
                        "%sThis skill is in your box, in the read-only folder %s. Where it names a "
                        "file of its own, use the full path from this list. Run its scripts from "
                        "/workspace with their interpreter, and save your results there.\n",
                        preface, path);
    list_files(&out, folder, path, 1, &(int){MAX_LISTED});
    cubby_buffer_append_string(&out, "\nIts instructions:\n\n");
    append_instructions(&out, cubby_get_string(skill, "instructions", ""), path);
    *text = cubby_string_take(&out);
    return 0;
}
