/* The extension. The folder is looked at again as each turn starts, so edits need no restart. */
#include "tools/bot/skills/skills.h"

#include "tools/bot/skills/catalog.h"
#include "tools/bot/skills/skill_folder.h"
#include "tools/host/host.h"
#include "tools/host/turn/folders.h"
#include "tools/host/turn/scope.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>

#define PATH_PREFIX SKILL_FOLDER_ROOT "/"

typedef struct skills {
    cubby_value *folder, *state_dir, *secrets;
    pthread_mutex_t lock;
    cubby_value *catalog;
} skills;

static cubby_value *read_catalog(const skills *self) {
    shared_folder_terms terms = {cubby_as_string(self->state_dir, ""), self->secrets};
    return catalog_read(cubby_as_string(self->folder, "/"), &terms, self->catalog);
}

static void log_news(const cubby_value *catalog, const cubby_value *earlier) {
    static const char *const kinds[] = {"problems", "notes"};
    for (size_t kind = 0; kind < CUBBY_COUNT(kinds); kind++) {
        const cubby_value *sentences = cubby_get(catalog, kinds[kind]);
        for (size_t i = 0; i < cubby_count(sentences); i++) {
            cubby_text sentence = cubby_key_at(sentences, i);
            if (!cubby_get_text_key(cubby_get(earlier, kinds[kind]), sentence)) {
                cubby_log(CUBBY_LOG_WARNING, "skills: %s", sentence.data);
            }
        }
    }
}

static int start(void *user, host *host, cubby_error *error) {
    (void)host, (void)error;
    skills *self = user;
    CUBBY_LOCK(&self->lock);
    log_news(self->catalog, NULL);
    return 0;
}

static void close_skills(void *user) {
    skills *self = user;
    cubby_value_free(self->folder);
    cubby_value_free(self->state_dir);
    cubby_value_free(self->secrets);
    cubby_value_free(self->catalog);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static void add_findings(cubby_value *findings, const char *status, const cubby_value *sentences) {
    for (size_t i = 0; i < cubby_count(sentences); i++) {
        host_findings_add_take(findings, "skills", status,
                               cubby_string_text(cubby_key_at(sentences, i)));
    }
}

static void check(void *user, cubby_value *findings) {
    const cubby_value *catalog = ((const skills *)user)->catalog;
    const cubby_value *usable = cubby_get(catalog, "skills");
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(usable); i++) {
        cubby_buffer_printf(&names, "%s%s", i ? ", " : "",
                            cubby_get_string(cubby_at(usable, i), "name", ""));
    }
    if (names.size > 0) {
        host_findings_add_take(findings, "skills", "ok",
                               cubby_string_text(cubby_buffer_text(&names)));
    }
    add_findings(findings, "note", cubby_get(catalog, "notes"));
    add_findings(findings, "failed", cubby_get(catalog, "problems"));
}

static cubby_value *current_skills(skills *self) {
    CUBBY_LOCK(&self->lock);
    cubby_value *fresh = read_catalog(self);
    log_news(fresh, self->catalog);
    cubby_value_free(self->catalog);
    self->catalog = fresh;
    return cubby_value_ref(cubby_get(fresh, "skills"));
}

/* Under each of its names, or an edit to one would take a skill out of its scope. */
static bool is_allowed(const host_turn *turn, const cubby_value *skill) {
    const cubby_value *aliases = cubby_get(skill, "aliases");
    for (size_t i = 0; i < cubby_count(aliases); i++) {
        if (!scope_allows_skill(turn, cubby_key_at(aliases, i).data)) {
            return false;
        }
    }
    return true;
}

static cubby_value *activate_tool(void) {
    cubby_value *name = CUBBY_OBJECT_OF({"type", cubby_string("string")});
    return CUBBY_OBJECT_OF(
        {"name", cubby_string("activate")}, {"changes", cubby_bool(false)},
        {"uses_box", cubby_bool(true)},
        {"description", cubby_string("Get a skill's instructions and the paths of its files.")},
        {"parameters", CUBBY_OBJECT_OF({"type", cubby_string("object")},
                                       {"properties", CUBBY_OBJECT_OF({"skill_name", name})},
                                       {"required", CUBBY_ARRAY_OF(cubby_string("skill_name"))})});
}

static void offer(void *user, host_turn *turn, const host_offer *given, cubby_wait wait) {
    (void)wait;
    CUBBY_AUTO_VALUE cubby_value *all = current_skills(user);
    bool any = false;
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *skill = cubby_at(all, i);
        if (!is_allowed(turn, skill)) {
            continue;
        }
        const char *name = cubby_get_string(skill, "name", "");
        CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf(PATH_PREFIX "%s", name);
        host_turn_add_folder(turn, cubby_get_string(skill, "source", ""),
                             cubby_as_string(path, ""));
        cubby_array_push_take(
            given->skills,
            CUBBY_OBJECT_OF({"skill_name", cubby_string(name)},
                            {"description", cubby_value_ref(cubby_get(skill, "description"))}));
        any = true;
    }
    if (any) {
        cubby_array_push_take(given->tools, activate_tool());
    }
}

static const char *caveat_of(host_call *call, size_t folder) {
    cubby_error ignored;
    int code = host_call_need_folder(call, folder, &ignored);
    return code == 0 ? ""
           : code == CUBBY_BUSY
               ? "This skill is new or has changed, and your box cannot get its files while a "
                 "command is running "
                 "there. If you need them, wait for that to end and call activate again, or tell "
                 "the user. Then:\n"
               : "If you have no tool that runs commands, you cannot use this skill's files. Do "
                 "what "
                 "you can without them, and tell the user what you could not do. Otherwise:\n";
}

/* The turn's own folders say what it was offered, whatever has changed since. */
static int activate(void *user, host_call *call, const char *tool, const cubby_value *parameters,
                    cubby_value **result, cubby_error *error) {
    (void)user, (void)tool;
    cubby_text wanted = cubby_text_trim(cubby_get_text(parameters, "skill_name"));
    const cubby_value *folders = host_turn_folders(host_call_turn(call));
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(folders); i++) {
        const char *path = cubby_get_string(cubby_at(folders, i), "path", "");
        if (!cubby_text_starts_with(cubby_text_of(path), PATH_PREFIX)) {
            continue;
        }
        const char *name = path + strlen(PATH_PREFIX);
        if (!cubby_text_is_word(wanted, name)) {
            cubby_buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
            continue;
        }
        const char *source = cubby_get_string(cubby_at(folders, i), "source", "");
        cubby_error cause;
        if (skill_folder_present(source, path, caveat_of(call, i), result, &cause) == 0) {
            return 0;
        }
        cubby_log(CUBBY_LOG_WARNING, "skills: %s: %s", source, cause.message);
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the skill %s cannot be read now", name);
    }
    return cubby_fail(error, CUBBY_NOT_FOUND, "skill_name must be one of: %s",
                      cubby_buffer_text(&names).data);
}

static const host_extension_type skills_type = {
    .start = start, .close = close_skills, .check = check, .offer = offer, .call = activate};

/* A last link stays in it, since some tools publish a new version by pointing a link at it. */
static cubby_value *absolute_path(const char *path) {
    CUBBY_AUTO_FREE char *here = path[0] == '/' ? NULL : get_current_dir_name();
    CUBBY_AUTO_VALUE cubby_value *whole =
        cubby_string_printf("%s%s%s", here ?: "", here ? "/" : "", path);
    cubby_text text = cubby_as_text(whole);
    while (text.size > 1 && (cubby_text_ends_with(text, "/") || cubby_text_ends_with(text, "/."))) {
        text.size--;
    }
    return cubby_string_text(text);
}

int skills_add(host_extensions *extensions, const char *path, const shared_folder_terms *terms,
               cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail_errno(error, "cannot open the folder of skills %s", path);
    }
    skills *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (skills){absolute_path(path), cubby_string(terms->state_dir),
                     cubby_value_copy(terms->secrets), PTHREAD_MUTEX_INITIALIZER};
    self->catalog = read_catalog(self);
    host_extensions_add(extensions, (host_extension){&skills_type, self});
    return 0;
}

cubby_value *skills_names(const host_extensions *extensions) {
    const skills *self = host_extensions_find(extensions, &skills_type);
    return self ? catalog_names(cubby_as_string(self->folder, "/")) : NULL;
}
