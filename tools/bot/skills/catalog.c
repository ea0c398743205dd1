/* This runs for every turn, so a skill that is unchanged costs only a look at two inodes. */
#include "tools/bot/skills/catalog.h"

#include "tools/bot/skills/skill_folder.h"

#include <ctype.h>
#include <cubby/wait.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define MAX_NAME_CHARS 64
#define MAX_NAME_BYTES 255
#define MAX_DEPTH 4
#define MAX_SEARCHED 2000
#define RECHECK_MS 60000 /* What is wrong deeper in a folder is put right without a new stamp. */

typedef struct search {
    const shared_folder_terms *terms; /* NULL if only names are wanted. */
    const cubby_value *earlier;
    cubby_value *known, *problems, *notes;
    int entries_left;
    bool with_dots;
} search;

static void add_sentence_take(cubby_value *sentences, cubby_value *sentence) {
    cubby_object_set_text_take(sentences, cubby_as_text(sentence), cubby_bool(true));
    cubby_value_free(sentence);
}

/* One that needs no quotes in a command, where it is part of a path. */
static cubby_value *plain_name(cubby_text given) {
    given = cubby_text_head_bytes(cubby_text_head_chars(given, MAX_NAME_CHARS), MAX_NAME_BYTES);
    char name[MAX_NAME_BYTES + 1] = "";
    for (size_t i = 0; i < given.size; i++) {
        char byte = given.data[i];
        bool stays = !isascii(byte) || isalnum(byte) || byte == '_' || (byte == '.' && i > 0);
        name[i] = (char)(stays ? byte : '-');
    }
    return cubby_string(name);
}

static int fill(cubby_value *entry, const char *folder, const search *self, cubby_error *error) {
    CUBBY_AUTO_FREE char *source = realpath(folder, NULL);
    if (!source) {
        return cubby_fail_errno(error, "cannot open it");
    }
    if (!cubby_text_is_utf8(cubby_text_of(source)) || !cubby_text_is_utf8(cubby_text_of(folder))) {
        return cubby_fail(error, CUBBY_INVALID, "its path is not in UTF-8; rename it");
    }
    CUBBY_AUTO_VALUE cubby_value *skill = NULL, *note = NULL;
    CUBBY_TRY(skill_folder_read(source, &skill, error));
    const cubby_value *written = cubby_get(skill, "name");
    CUBBY_AUTO_VALUE cubby_value *plain = plain_name(cubby_as_text(written));
    cubby_value *aliases = cubby_value_copy(cubby_get(entry, "aliases"));
    if (cubby_as_text(written).size > 0) {
        cubby_object_set_text_take(aliases, cubby_as_text(written), cubby_bool(true));
    }
    cubby_object_set_take(entry, "aliases", aliases);
    if (cubby_as_text(written).size > 0 && cubby_value_equals(written, plain)) {
        cubby_object_set_take(entry, "name", CUBBY_MOVE(plain));
    }
    CUBBY_TRY(self->terms ? shared_folder_check(source, self->terms, &note, error) : 0);
    CUBBY_AUTO_VALUE cubby_value *found =
        CUBBY_OBJECT_OF({"source", cubby_string(source)}, {"note", CUBBY_MOVE(note)},
                        {"description", cubby_value_ref(cubby_get(skill, "description"))},
                        {"described", cubby_value_ref(cubby_get(skill, "described"))},
                        {"hidden", cubby_value_ref(cubby_get(skill, "hidden"))});
    cubby_object_merge(entry, found);
    return 0;
}

static cubby_value *stamp_of(const char *folder, const char *file) {
    struct stat outer = {0}, inner = {0};
    stat(folder, &outer);
    stat(file, &inner);
    return CUBBY_ARRAY_OF(cubby_int((int64_t)outer.st_dev), cubby_int((int64_t)outer.st_ino),
                          cubby_int(outer.st_ctim.tv_sec), cubby_int(outer.st_ctim.tv_nsec),
                          cubby_int((int64_t)inner.st_ino), cubby_int(inner.st_size),
                          cubby_int(inner.st_ctim.tv_sec), cubby_int(inner.st_ctim.tv_nsec));
}

/* Nothing in a skill's inodes changes when a folder above it is moved. */
static bool still_holds(const cubby_value *entry, const cubby_value *stamp) {
    const char *source = cubby_get_string(entry, "source", NULL);
    return cubby_value_equals(cubby_get(entry, "stamp"), stamp) &&
           (!source || access(source, F_OK) == 0) &&
           ((source && !cubby_get(entry, "note")) ||
            cubby_now_ms() - cubby_get_int(entry, "read_at_ms", 0) < RECHECK_MS);
}

static cubby_value *entry_of(const search *self, const char *folder, const char *file) {
    CUBBY_AUTO_VALUE cubby_value *stamp = stamp_of(folder, file);
    const cubby_value *before = cubby_get(self->earlier, folder);
    if (still_holds(before, stamp)) {
        return cubby_value_ref(before);
    }
    const char *last = strrchr(folder, '/') + 1;
    cubby_text own = cubby_text_of(last + (self->with_dots && *last == '.'));
    cubby_value *name = plain_name(own), *aliases = cubby_object();
    cubby_object_merge(aliases, cubby_get(before, "aliases"));
    cubby_object_set_text_take(aliases, own, cubby_bool(true));
    cubby_object_set_text_take(aliases, cubby_as_text(name), cubby_bool(true));
    cubby_value *entry =
        CUBBY_OBJECT_OF({"name", name}, {"aliases", aliases}, {"stamp", CUBBY_MOVE(stamp)},
                        {"read_at_ms", cubby_int(cubby_now_ms())});
    cubby_error error;
    if (fill(entry, folder, self, &error) < 0) {
        cubby_object_set_take(entry, "problem", cubby_string(error.message));
    }
    return entry;
}

static bool is_dead_link(const char *path) {
    struct stat status;
    return stat(path, &status) < 0 && lstat(path, &status) == 0;
}

/* A skill's own subfolders are its files, whatever they hold. */
static void search_folder(search *self, const char *folder, int depth) {
    CUBBY_AUTO_VALUE cubby_value *file = skill_folder_file(folder);
    if (file) {
        cubby_object_set_take(self->known, folder,
                              entry_of(self, folder, cubby_as_string(file, "")));
        return;
    }
    if (depth > 0 && is_dead_link(folder)) {
        add_sentence_take(self->problems, cubby_string_printf("%s is a link to nothing", folder));
    }
    CUBBY_AUTO_VALUE cubby_value *names =
        depth < MAX_DEPTH ? skill_folder_names(folder, self->with_dots) : NULL;
    for (size_t i = 0; i < cubby_count(names) && --self->entries_left >= 0; i++) {
        CUBBY_AUTO_VALUE cubby_value *below =
            cubby_string_printf("%s/%s", folder, cubby_as_text(cubby_at(names, i)).data);
        search_folder(self, cubby_as_string(below, ""), depth + 1);
    }
}

static const cubby_value *find_named(const cubby_value *skills, const char *name) {
    for (size_t i = 0; i < cubby_count(skills); i++) {
        if (strcasecmp(cubby_get_string(cubby_at(skills, i), "name", ""), name) == 0) {
            return cubby_at(skills, i);
        }
    }
    return NULL;
}

static void choose(const search *self, const char *folder, const cubby_value *entry,
                   cubby_value *skills) {
    const char *name = cubby_get_string(entry, "name", "");
    const cubby_value *twin = find_named(skills, name);
    CUBBY_AUTO_VALUE cubby_value *why = NULL;
    if (cubby_get(entry, "problem")) {
        why = cubby_value_ref(cubby_get(entry, "problem"));
    } else if (cubby_get_bool(entry, "hidden", false)) {
        add_sentence_take(
            self->notes,
            cubby_string_printf("%s is not offered, since it has disable-model-invocation", name));
    } else if (twin) {
        why = cubby_string_printf("%s has the name %s too", cubby_get_text(twin, "source").data,
                                  name);
    } else if (cubby_count(skills) == MAX_SKILL_FOLDERS) {
        why = cubby_string_printf("there may be %d skills at most", MAX_SKILL_FOLDERS);
    } else {
        cubby_array_push_take(skills, cubby_value_ref(entry));
        if (cubby_get(entry, "note")) {
            add_sentence_take(self->notes, cubby_value_ref(cubby_get(entry, "note")));
        }
        if (!cubby_get_bool(entry, "described", true)) {
            add_sentence_take(self->notes,
                              cubby_string_printf("%s has no description in its front matter, so "
                                                  "its first paragraph is used",
                                                  name));
        }
    }
    if (why) {
        add_sentence_take(self->problems, cubby_string_printf("%s is left out: %s", folder,
                                                              cubby_as_text(why).data));
    }
}

/* Those in a folder of their own name come first, so that a skill wins over a copy of it. */
static cubby_value *choose_all(const search *self) {
    cubby_value *skills = cubby_array();
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < cubby_count(self->known); i++) {
            const char *folder = cubby_key_at(self->known, i).data;
            const cubby_value *entry = cubby_at(self->known, i);
            bool at_home =
                cubby_text_equals(cubby_get_text(entry, "name"), strrchr(folder, '/') + 1);
            if (at_home == (pass == 0)) {
                choose(self, folder, entry, skills);
            }
        }
    }
    return skills;
}

cubby_value *catalog_read(const char *folder, const shared_folder_terms *terms,
                          const cubby_value *earlier) {
    search self = {terms,          cubby_get(earlier, "known"),
                   cubby_object(), cubby_object(),
                   cubby_object(), MAX_SEARCHED};
    search_folder(&self, folder, 0);
    if (self.entries_left < 0) {
        add_sentence_take(self.problems,
                          cubby_string_printf("only the first %d entries under %s were searched; "
                                              "keep the skills in a folder of their own",
                                              MAX_SEARCHED, folder));
    } else if (cubby_count(self.known) == 0) {
        add_sentence_take(
            self.notes,
            cubby_string_printf("%s has no skills: each is a folder with a SKILL.md", folder));
    }
    cubby_value *skills = choose_all(&self);
    return CUBBY_OBJECT_OF({"skills", skills}, {"known", self.known}, {"problems", self.problems},
                           {"notes", self.notes});
}

/* Hidden folders come second, so that they cannot use up the search. */
cubby_value *catalog_names(const char *folder) {
    CUBBY_AUTO_VALUE cubby_value *known = cubby_object(), *problems = cubby_object();
    for (int pass = 0; pass < 2; pass++) {
        search_folder(&(search){NULL, NULL, known, problems, NULL, MAX_SEARCHED, pass == 1}, folder,
                      0);
    }
    cubby_value *names = cubby_array();
    for (size_t i = 0; i < cubby_count(known); i++) {
        const cubby_value *aliases = cubby_get(cubby_at(known, i), "aliases");
        for (size_t at = 0; at < cubby_count(aliases); at++) {
            cubby_array_push_take(names, cubby_string_text(cubby_key_at(aliases, at)));
        }
    }
    return names;
}
