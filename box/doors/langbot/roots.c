/* The policy on host folders, and the walk that opens one. */
#include "box/doors/langbot/roots.h"

#include "box/tree/walk.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define RECORD_FILE "langbot.json"
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
    RECORD_VERSION = 1,
    MAX_TENANT_FOLDERS = 4096,
};

struct roots {
    pthread_mutex_t mutex;
    int state_fd;
    char *state_path;
    struct stat state;
    cubby_value *given;          /* The operator's, resolved. */
    cubby_value *pinned;         /* Count only if none is given. */
    cubby_value *tenant_folders; /* Replaced, never changed, since it is handed out. */
    int64_t upgraded_at_ms;
};

/* Whether `path` is `folder` or lies in it. */
static bool is_within(const char *path, const char *folder) {
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

static const char *root_holding(const cubby_value *list, const char *path) {
    for (size_t i = 0; i < cubby_count(list); i++) {
        const char *root = cubby_as_string(cubby_at(list, i), NULL);
        if (root && is_within(path, root)) {
            return root;
        }
    }
    return NULL;
}

static cubby_value *resolve_roots(const cubby_value *given, cubby_value *problems) {
    cubby_value *resolved = cubby_array();
    for (size_t i = 0; i < cubby_count(given); i++) {
        const char *path = cubby_as_string(cubby_at(given, i), "");
        CUBBY_AUTO_FREE char *real = realpath(path, NULL);
        CUBBY_AUTO_CLOSE int fd = real ? open(real, FOLDER_FLAGS) : -1;
        if (fd >= 0) {
            cubby_array_push_take(resolved, cubby_string(real));
        } else {
            cubby_array_push_take(
                problems, cubby_string_printf("--mount-root %s: %s", path, strerror(errno)));
        }
    }
    return resolved;
}

void roots_check(const cubby_value *given, cubby_value *problems) {
    cubby_value_free(resolve_roots(given, problems));
}

static int load_record(roots *allowed, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *record = NULL;
    int result = file_read(allowed->state_fd, RECORD_FILE, &text, error);
    if (result == CUBBY_NOT_FOUND) {
        return 0;
    }
    if (result < 0 || cubby_json_parse(cubby_buffer_text(&text), &record, error) < 0) {
        return cubby_error_prefix(error, "%s/" RECORD_FILE, allowed->state_path);
    }
    if (cubby_get_int(record, "version", 0) != RECORD_VERSION) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "%s/" RECORD_FILE " is from a newer Cubby; upgrade this one",
                          allowed->state_path);
    }
    allowed->pinned = cubby_value_ref(cubby_get(record, "pinned"));
    allowed->tenant_folders = cubby_value_ref(cubby_get(record, "tenant_folders"));
    allowed->upgraded_at_ms = cubby_get_int(record, "upgraded_at_ms", 0);
    return 0;
}

static int save_record(const roots *allowed, const cubby_value *pins, const cubby_value *folders,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *record =
        CUBBY_OBJECT_OF({"version", cubby_int(RECORD_VERSION)}, {"pinned", cubby_value_ref(pins)},
                        {"tenant_folders", cubby_value_ref(folders)},
                        {"upgraded_at_ms", cubby_int(allowed->upgraded_at_ms)});
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write_indented(&text, record, error));
    return file_replace(allowed->state_fd, RECORD_FILE, cubby_buffer_text(&text), 0600, error);
}

static int prepare(roots *allowed, const cubby_value *given, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *problems = cubby_array();
    allowed->given = resolve_roots(given, problems);
    if (cubby_count(problems) > 0) {
        return cubby_fail(error, CUBBY_INVALID, "%s", cubby_as_text(cubby_at(problems, 0)).data);
    }
    allowed->state_path = realpath(descriptor_path_of(allowed->state_fd).text, NULL);
    if (!allowed->state_path || fstat(allowed->state_fd, &allowed->state) < 0) {
        return cubby_fail_errno(error, "cannot find the state folder's path");
    }
    CUBBY_TRY(load_record(allowed, error));
    if (allowed->upgraded_at_ms == 0) {
        allowed->upgraded_at_ms = cubby_epoch_ms();
        /* A full disk must not stop the start. */
        if (save_record(allowed, allowed->pinned, allowed->tenant_folders, error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "%s", error->message);
        }
    }
    return 0;
}

int roots_open(int state_fd, const cubby_value *given, roots **opened, cubby_error *error) {
    roots *allowed = calloc(1, sizeof *allowed);
    if (!allowed) {
        return cubby_fail_memory(error);
    }
    pthread_mutex_init(&allowed->mutex, NULL);
    allowed->state_fd = state_fd;
    if (prepare(allowed, given, error) < 0) {
        roots_close(allowed);
        return error->code;
    }
    *opened = allowed;
    return 0;
}

void roots_close(roots *allowed) {
    if (allowed) {
        cubby_value_free(allowed->given);
        cubby_value_free(allowed->pinned);
        cubby_value_free(allowed->tenant_folders);
        free(allowed->state_path);
        pthread_mutex_destroy(&allowed->mutex);
        free(allowed);
    }
}

/* Takes `suffix` off the end of `text`, if it is there. */
static bool strip_suffix(cubby_text *text, const char *suffix) {
    bool found = cubby_text_ends_with(*text, suffix);
    text->size -= found ? strlen(suffix) : 0;
    return found;
}

bool roots_is_tenant_folder(const char *path, const char *tenant_name) {
    cubby_text rest = cubby_text_of(path);
    return strip_suffix(&rest, tenant_name) && strip_suffix(&rest, "/tenants/");
}

/* What naming a tenant's folder pins. A caller who invents a path must gain no folder that was
 * not made for this, so a whole folder is pinned only under LangBot's own name for it. */
static cubby_value *pins_for(const char *path) {
    static const char *const system[] = {"/etc", "/proc", "/sys", "/dev", "/boot", "/run"};
    for (size_t i = 0; i < CUBBY_COUNT(system); i++) {
        if (is_within(path, system[i])) {
            return NULL;
        }
    }
    cubby_text tenants = {path, (size_t)(strrchr(path, '/') - path)};
    cubby_text above = tenants;
    if (!strip_suffix(&above, "/default/tenants")) {
        return CUBBY_ARRAY_OF(cubby_string_text(tenants));
    }
    if (cubby_text_ends_with(above, "/box")) {
        return CUBBY_ARRAY_OF(cubby_string_text(above));
    }
    return CUBBY_ARRAY_OF(cubby_string_printf("%.*s/default", (int)above.size, above.data),
                          cubby_string_printf("%.*s/skills", (int)above.size, above.data));
}

static bool is_normal(const char *path) {
    cubby_text text = cubby_text_of(path);
    return path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
           !cubby_text_ends_with(text, "/") && !cubby_text_ends_with(text, "/.") &&
           !cubby_text_ends_with(text, "/..") && text.size < PATH_MAX;
}

/* Why `path` would show the tenant what is not its to see, or NULL. */
static const char *exposure(const roots *allowed, const char *tenant_name, const char *path) {
    if (is_within(allowed->state_path, path) || is_within(path, allowed->state_path)) {
        return "it would show the service's state folder";
    }
    for (const char *at = path; (at = strstr(at, "/tenants/")); at++) {
        const char *name = at + strlen("/tenants/");
        size_t size = strcspn(name, "/");
        CUBBY_AUTO_FREE char *owner = strndup(name, size);
        if (!owner || (wire_is_namespace(owner) && strcmp(owner, tenant_name) != 0)) {
            return "it belongs to another Workspace";
        }
        if (wire_is_namespace(owner) && is_within(name + size, "/inbox")) {
            return "it holds chats' attachments";
        }
    }
    for (size_t i = 0; i < cubby_count(allowed->tenant_folders); i++) {
        const char *folder = cubby_key_at(allowed->tenant_folders, i).data;
        if (is_within(folder, path) && strcmp(folder, path) != 0) {
            return "it holds Workspaces' folders, with chats' attachments";
        }
    }
    return NULL;
}

int roots_make_folder(int parent_fd, const char *name, mode_t mode) {
    int fd = openat(parent_fd, name, FOLDER_FLAGS);
    struct stat parent;
    if (fd >= 0 || errno != ENOENT || fstat(parent_fd, &parent) < 0) {
        return fd;
    }
    AUTO_IDENTITY identity before = identity_assume(parent.st_uid, parent.st_gid);
    if (mkdirat(parent_fd, name, mode) < 0 && errno != EEXIST) {
        return -1;
    }
    return openat(parent_fd, name, FOLDER_FLAGS);
}

/* Folders whose path is `make_from` bytes or longer are made. */
static int walk_to(const roots *allowed, const char *path, size_t make_from, int *fd,
                   cubby_error *error) {
    CUBBY_AUTO_CLOSE int folder = open("/", FOLDER_FLAGS);
    for (size_t end = 0; path[end];) {
        size_t size = strcspn(path + end + 1, "/");
        CUBBY_AUTO_FREE char *name = strndup(path + end + 1, size);
        if (!name) {
            return cubby_fail_memory(error);
        }
        end += size + 1;
        int next = end >= make_from ? roots_make_folder(folder, name, 0755)
                                    : openat(folder, name, FOLDER_FLAGS);
        cubby_fd_clear(&folder);
        folder = next;
        if (folder < 0 && errno == ENOTDIR) {
            return cubby_fail(error, CUBBY_DENIED, "cannot mount %s: %.*s is a link or a file",
                              path, (int)end, path);
        }
        struct stat status;
        if (folder < 0 || fstat(folder, &status) < 0) {
            return cubby_fail_errno(error, "cannot open %.*s", (int)end, path);
        }
        if (status.st_dev == allowed->state.st_dev && status.st_ino == allowed->state.st_ino) {
            return cubby_fail(error, CUBBY_DENIED, "cannot mount %s: it is in the state folder",
                              path);
        }
    }
    *fd = cubby_fd_move(&folder);
    return 0;
}

/* Keeps a tenant's folder, and the pins that it brought, if any. */
static int remember(roots *allowed, const char *tenant_name, const char *path,
                    const cubby_value *pins, cubby_error *error) {
    if (cubby_count(allowed->tenant_folders) >= MAX_TENANT_FOLDERS) {
        return cubby_fail(error, CUBBY_LIMIT, "there are already %d Workspaces' folders",
                          MAX_TENANT_FOLDERS);
    }
    CUBBY_AUTO_VALUE cubby_value *folders = cubby_object();
    cubby_object_merge(folders, allowed->tenant_folders);
    cubby_object_set_take(folders, path, cubby_string(tenant_name));
    CUBBY_TRY(save_record(allowed, pins ? pins : allowed->pinned, folders, error));
    cubby_value_free(allowed->tenant_folders);
    allowed->tenant_folders = CUBBY_MOVE(folders);
    if (pins) {
        cubby_value_free(allowed->pinned);
        allowed->pinned = cubby_value_ref(pins);
        cubby_log(CUBBY_LOG_INFO, "LangBot may now mount from %s alone; --mount-root changes that",
                  cubby_as_text(cubby_at(pins, 0)).data);
    }
    return 0;
}

int roots_open_folder(roots *allowed, const char *tenant_name, const char *path, bool make, int *fd,
                      cubby_error *error) {
    if (!is_normal(path)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "cannot mount %s: write the path with no `.`, `..` or spare `/`", path);
    }
    CUBBY_LOCK(&allowed->mutex);
    const char *reason = exposure(allowed, tenant_name, path);
    if (reason) {
        return cubby_fail(error, CUBBY_DENIED, "cannot mount %s: %s", path, reason);
    }
    bool is_tenants = roots_is_tenant_folder(path, tenant_name);
    const cubby_value *list = cubby_count(allowed->given) > 0 ? allowed->given : allowed->pinned;
    CUBBY_AUTO_VALUE cubby_value *pins = is_tenants && !cubby_count(list) ? pins_for(path) : NULL;
    const char *root = root_holding(pins ? pins : list, path);
    if (!root) {
        return cubby_fail(error, CUBBY_DENIED,
                          "cannot mount %s: it is outside the mount roots; start `cubby serve` "
                          "with --mount-root for a folder that holds it",
                          path);
    }
    CUBBY_AUTO_CLOSE int folder = -1;
    CUBBY_TRY(walk_to(allowed, path, make ? strlen(root) : SIZE_MAX, &folder, error));
    if (is_tenants && (pins || !cubby_get(allowed->tenant_folders, path))) {
        CUBBY_TRY(remember(allowed, tenant_name, path, pins, error));
    }
    *fd = cubby_fd_move(&folder);
    return 0;
}

cubby_value *roots_tenant_folders(roots *allowed) {
    CUBBY_LOCK(&allowed->mutex);
    return cubby_value_ref(allowed->tenant_folders);
}

int64_t roots_upgraded_at_ms(const roots *allowed) {
    return allowed->upgraded_at_ms;
}
