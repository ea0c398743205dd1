/* Reading and checking an environment's folder. */
#include "box/episode/environment.h"

#include "sdk/core/fields.h"
#include "sdk/core/file.h"

#include <dirent.h>
#include <fcntl.h>

#include <string.h>
#include <sys/stat.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define NAME_RULE "1 to 64 lower-case letters, digits, _ or -"

static const char *const programs[] = {"layout", "grader", "solution"};

/* The top-level folders that a box already has. */
static const char *const taken_folders[] = {"/bin",   "/dev",   "/etc",  "/home", "/lib",
                                            "/lib32", "/lib64", "/proc", "/run",  "/sbin",
                                            "/tmp",   "/usr",   "/var"};

static bool is_name(cubby_text text) {
    return text.size > 0 && text.size <= 64 && strspn(text.data, NAME_CHARACTERS) == text.size;
}

static bool holds_name(const cubby_value *value) {
    return is_name(cubby_as_text(value));
}

static bool keys_are_names(const cubby_value *object) {
    bool good = true;
    for (size_t i = 0; i < cubby_count(object); i++) {
        good &= is_name(cubby_key_at(object, i));
    }
    return good;
}

static bool is_free_folder(const cubby_value *value) {
    const char *folder = cubby_as_string(value, "");
    bool good = folder[0] == '/' && is_name(cubby_text_of(folder + 1));
    for (size_t i = 0; i < CUBBY_COUNT(taken_folders); i++) {
        good &= strcmp(folder, taken_folders[i]) != 0;
    }
    return good;
}

static const field manifest_fields[] = {
    {"format", FIELD_INT},
    {"name", FIELD_TEXT | FIELD_REQUIRED, .test = holds_name, .wanted = NAME_RULE},
    {"description", FIELD_TEXT | FIELD_REQUIRED},
    {"tasks", FIELD_OBJECT | FIELD_NOT_EMPTY | FIELD_REQUIRED, FIELD_EACH(FIELD_STRING),
     .test = keys_are_names, .wanted = "an object whose keys are " NAME_RULE},
    {"default_task", FIELD_TEXT},
    {"layout", FIELD_TEXT | FIELD_REQUIRED},
    {"grader", FIELD_TEXT | FIELD_REQUIRED},
    {"solution", FIELD_TEXT | FIELD_REQUIRED},
    {"start", FIELD_TEXT | FIELD_REQUIRED},
    {"port", FIELD_INT | FIELD_REQUIRED, .minimum = 1024, .maximum = 65535},
    {"folder", FIELD_TEXT, .test = is_free_folder, .wanted = "a new top-level folder, such as /app",
     .default_string = "/app"},
    {"env", FIELD_OBJECT, FIELD_EACH(FIELD_STRING)},
    {"requires", FIELD_OBJECT, FIELD_EACH(FIELD_STRING)},
    {"max_steps", FIELD_INT, .minimum = 1, .maximum = 100000, .default_number = 50},
    {"command_seconds", FIELD_INT, .minimum = 1, .maximum = 3600, .default_number = 30},
    {"start_seconds", FIELD_INT, .minimum = 1, .maximum = 3600, .default_number = 10},
    {"program_seconds", FIELD_INT, .minimum = 1, .maximum = 3600, .default_number = 15},
    {0},
};

static int manifest_read(environment *self, const char *path, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *written = NULL;
    CUBBY_TRY(file_read_json(path, &written, error));
    if (fields_check_format(written, "format", ENVIRONMENT_FORMAT, error) < 0 ||
        fields_check(written, manifest_fields, 0, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    const cubby_value *manifest = self->manifest = fields_with_defaults(written, manifest_fields);
    self->name = cubby_get_text(manifest, "name").data;
    self->description = cubby_get_text(manifest, "description").data;
    self->tasks = cubby_get(manifest, "tasks");
    self->default_task =
        cubby_get_string(manifest, "default_task", cubby_key_at(self->tasks, 0).data);
    self->folder = cubby_get_text(manifest, "folder").data;
    self->start = cubby_get_text(manifest, "start").data;
    self->port = (uint16_t)cubby_get_int(manifest, "port", 0);
    self->max_steps = cubby_get_int(manifest, "max_steps", 0);
    self->command_ms = cubby_get_int(manifest, "command_seconds", 0) * 1000;
    self->start_ms = cubby_get_int(manifest, "start_seconds", 0) * 1000;
    self->program_ms = cubby_get_int(manifest, "program_seconds", 0) * 1000;
    return environment_check_task(self, self->default_task, error) < 0
               ? cubby_error_prefix(error, "%s: \"default_task\"", path)
               : 0;
}

static int program_check(int folder_fd, const char *name, cubby_error *error) {
    struct stat status;
    if (name[0] == '/' || strstr(name, "..")) {
        return cubby_fail(error, CUBBY_INVALID, "it must lie inside the environment's folder");
    }
    CUBBY_AUTO_CLOSE int fd =
        openat(folder_fd, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ELOOP) {
        return cubby_fail(error, CUBBY_INVALID, "it must be a file, not a symbolic link");
    }
    if (fd < 0 || fstat(fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot open it");
    }
    if (!S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR)) {
        return cubby_fail(error, CUBBY_INVALID, "it must be an executable file (chmod +x)");
    }
    char head[256] = "";
    if (read(fd, head, sizeof head - 1) < 0) {
        return cubby_fail_errno(error, "cannot read it");
    }
    if (strncmp(head, "\177ELF", 4) == 0) {
        return 0;
    }
    if (strncmp(head, "#!", 2) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "it must start with #!, with no byte order mark");
    }
    return head[strcspn(head, "\r\n")] == '\r'
               ? cubby_fail(error, CUBBY_INVALID, "its #! line ends in CRLF; save it with LF")
               : 0;
}

static void environment_clear(environment *self) {
    free(CUBBY_MOVE(self->path));
    cubby_fd_clear(&self->folder_fd);
    cubby_value_clear(&self->manifest);
}

static int environment_read(environment *self, const char *folder, cubby_error *error) {
    self->path = realpath(folder, NULL);
    if (!self->path ||
        (self->folder_fd = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        return cubby_fail_errno(error, "cannot open the environment %s", folder);
    }
    CUBBY_AUTO_VALUE cubby_value *path =
        cubby_string_printf("%s/" ENVIRONMENT_MANIFEST, self->path);
    CUBBY_TRY(manifest_read(self, cubby_as_text(path).data, error));
    for (size_t i = 0; i < CUBBY_COUNT(programs); i++) {
        const char *name = cubby_get_text(self->manifest, programs[i]).data;
        if (program_check(self->folder_fd, name, error) < 0) {
            return cubby_error_prefix(error, "%s/%s (the %s)", self->path, name, programs[i]);
        }
    }
    return 0;
}

static int member_add(environment_set *set, const char *folder, bool bundled, cubby_error *error) {
    if (set->count == MAX_ENVIRONMENTS) {
        return cubby_fail(error, CUBBY_LIMIT, "%s: the limit is %d environments", folder,
                          MAX_ENVIRONMENTS);
    }
    CUBBY_CLEANUP(environment_clear) environment read = {.folder_fd = -1, .bundled = bundled};
    CUBBY_TRY(environment_read(&read, folder, error));
    if (!bundled && environment_check_needs(&read, error) < 0) {
        return cubby_error_prefix(error, "%s/" ENVIRONMENT_MANIFEST, read.path);
    }
    const environment *other = environment_find(set, read.name);
    if (other && !other->bundled) {
        return cubby_fail(error, CUBBY_EXISTS, "%s/" ENVIRONMENT_MANIFEST ": %s is also named %s",
                          read.path, other->path, read.name);
    }
    set->members[set->count++] = read;
    read = (environment){.folder_fd = -1};
    return 0;
}

int environment_set_add(environment_set *set, const char *folder, cubby_error *error) {
    return member_add(set, folder, false, error);
}

void environment_set_load(environment_set *set, const char *bundled, const cubby_value *folders,
                          cubby_value *problems) {
    cubby_error error;
    struct dirent **entries = NULL;
    int count = bundled ? scandir(bundled, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/%s", bundled, entry->d_name);
        if (entry->d_name[0] != '.' &&
            member_add(set, cubby_as_text(path).data, true, &error) < 0) {
            cubby_array_push_take(problems, cubby_string(error.message));
        }
    }
    free((void *)entries);
    for (size_t i = 0; i < cubby_count(folders); i++) {
        if (environment_set_add(set, cubby_as_text(cubby_at(folders, i)).data, &error) < 0) {
            cubby_array_push_take(problems, cubby_string(error.message));
        }
    }
}

void environment_set_clear(environment_set *set) {
    while (set->count > 0) {
        environment_clear(&set->members[--set->count]);
    }
}

const environment *environment_find(const environment_set *set, const char *name) {
    for (size_t i = set->count; name && i-- > 0;) {
        if (strcmp(set->members[i].name, name) == 0) {
            return &set->members[i];
        }
    }
    return NULL;
}

int environment_check_needs(const environment *self, cubby_error *error) {
    const cubby_value *needs = cubby_get(self->manifest, "requires");
    for (size_t i = 0; i < cubby_count(needs); i++) {
        if (access(cubby_key_at(needs, i).data, F_OK) < 0) {
            return cubby_fail(error, CUBBY_UNAVAILABLE, "%s needs %s; install %s", self->name,
                              cubby_key_at(needs, i).data, cubby_as_text(cubby_at(needs, i)).data);
        }
    }
    return 0;
}

int environment_check_task(const environment *self, const char *task, cubby_error *error) {
    if (cubby_get(self->tasks, task)) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(sizeof error->message);
    for (size_t i = 0; i < cubby_count(self->tasks); i++) {
        cubby_buffer_printf(&names, "%s%s", i > 0 ? ", " : "", cubby_key_at(self->tasks, i).data);
    }
    return cubby_fail(error, CUBBY_INVALID, "%s has no task \"%.100s\"; it has %s", self->name,
                      task, cubby_buffer_text(&names).data);
}
