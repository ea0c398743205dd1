/* What makes a box useful at once. All of it can be made again, so nothing here is synced. */
#include "box/engine/etc.h"

#include "box/engine/engine.h"
#include "box/engine/plan.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define ETC "/etc/"
#define MAX_FILE_BYTES ((size_t)8 << 20)

extern const char python_startup[], python_plots[]; /* From box/toolset/workbench. */

static const char *const own_files[][2] = {
    {"passwd", "root:x:0:0:root:/root:/usr/sbin/nologin\n" BOX_USER ":x:" BOX_USER_ID
               ":" BOX_USER_ID "::" BOX_HOME ":/bin/bash\n"
               "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"group", "root:x:0:\n" BOX_USER ":x:" BOX_USER_ID ":\nnogroup:x:65534:\n"},
    {"hostname", BOX_HOST_NAME "\n"},
    {"hosts", BOX_HOSTS},
    /* For images. A box has one user, so apt cannot change to another to download. */
    {"cubby/apt.conf", "APT::Sandbox::User \"root\";\n"},
    {ETC_PYTHON "/sitecustomize.py", python_startup},
    {ETC_PYTHON "/cubby_plots.py", python_plots},
    {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"},
    /* The system is read-only, so pip installs in the home folder, where it can break nothing. */
    {"pip.conf", "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n"},
    {"gitconfig",
     "[safe]\n\tdirectory = *\n[user]\n\tname = " BOX_USER "\n\temail = " BOX_USER "@localhost\n"},
};

static const char *const own_links[][2] = {
    {"cubby/bin/python", "/usr/bin/python3"},
    {"mtab", "/proc/self/mounts"},
};

static const char *const copied_files[] = {
    "ld.so.cache", "timezone", "os-release",   "debian_version",  "mime.types", "protocols",
    "services",    "inputrc",  "matplotlibrc", "ssl/openssl.cnf", "papersize",
};

/* Each costs a mount in every box, so only what programs fail without is here. */
static const char *const shared_folders[] = {
    ETC "alternatives",
    ETC "ssl/certs",
    ETC "fonts",
    "/var/cache/fontconfig",
    ETC "pki/tls/certs",
    ETC "pki/ca-trust",
    ETC "ca-certificates/extracted",
    ETC "java-*-openjdk",
    ETC "ImageMagick-*",
    ETC "libreoffice",
    ETC "R",
    ETC "texmf",
    "/var/lib/texmf",
    "/var/lib/ghostscript",
};

static const char *const chinese_fonts[][2] = {
    {"/usr/share/fonts/truetype/wqy/wqy-microhei.ttc", "WenQuanYi Micro Hei"},
    {"/usr/share/fonts/truetype/wqy/wqy-zenhei.ttc", "WenQuanYi Zen Hei"},
    /* Matplotlib reads only a collection's first face. */
    {"/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc", "Noto Sans CJK JP"},
    {"/usr/share/fonts/truetype/droid/DroidSansFallbackFull.ttf", "Droid Sans Fallback"},
};

const char *engine_chinese_font(void) {
    for (size_t i = 0; i < CUBBY_COUNT(chinese_fonts); i++) {
        if (access(chinese_fonts[i][0], F_OK) == 0) {
            return chinese_fonts[i][1];
        }
    }
    return NULL;
}

/* Makes the folders before each slash, readable by the box's user whatever the umask. */
static void parents_make(int etc_fd, const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        CUBBY_AUTO_FREE char *parent = strndup(path, (size_t)(slash - path));
        if (parent && mkdirat(etc_fd, parent, 0755) == 0 && fchmodat(etc_fd, parent, 0755, 0) < 0) {
            return;
        }
    }
}

static int link_put(int etc_fd, const char *path, const char *target, cubby_error *error) {
    char present[PATH_MAX] = "";
    if (readlinkat(etc_fd, path, present, sizeof present - 1) > 0 && strcmp(present, target) == 0) {
        return 0;
    }
    parents_make(etc_fd, path);
    unlinkat(etc_fd, path, 0);
    return symlinkat(target, etc_fd, path) == 0
               ? 0
               : cubby_fail_errno(error, "cannot write etc/%s in the state folder", path);
}

static int file_put(int etc_fd, const char *path, cubby_text bytes, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer present = cubby_buffer_init(MAX_FILE_BYTES);
    if (file_read(etc_fd, path, &present, NULL) == 0 && present.size == bytes.size &&
        memcmp(cubby_buffer_text(&present).data, bytes.data, bytes.size) == 0) {
        return 0;
    }
    parents_make(etc_fd, path);
    unlinkat(etc_fd, path, 0);
    CUBBY_AUTO_CLOSE int fd = openat(etc_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0) {
        return cubby_fail_errno(error, "cannot write etc/%s in the state folder", path);
    }
    return fd_write_all(fd, bytes, cubby_wait_forever(), path, error);
}

/* A link into /usr stays one: programs learn the time zone's name from /etc/localtime's. */
static int file_copy(int etc_fd, const char *source, const char *path, cubby_error *error) {
    char target[PATH_MAX] = "";
    struct stat status;
    if (stat(source, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH)) {
        unlinkat(etc_fd, path, 0);
        return 0;
    }
    if (readlink(source, target, sizeof target - 1) > 0 && strstr(target, "/usr/") &&
        strncmp(source, ETC, strlen(ETC)) == 0) {
        return link_put(etc_fd, path, target, error);
    }
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(MAX_FILE_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, source, &bytes, error));
    return file_put(etc_fd, path, cubby_buffer_text(&bytes), error);
}

/* TZ holds a name, a rule or a path, and a box may not have that path. */
static int zone_put(int etc_fd, etc_zone *zone, cubby_error *error) {
    const char *chosen = getenv("TZ");
    *zone = (etc_zone){.is_chosen = chosen != NULL};
    const char *given = chosen ? chosen + (*chosen == ':') : ETC "localtime";
    char source[PATH_MAX], real[PATH_MAX];
    if (*given == '/') {
        snprintf(source, sizeof source, "%s", given);
        bool is_named =
            realpath(given, real) && strncmp(real, ETC_ZONES "/", sizeof ETC_ZONES) == 0;
        snprintf(zone->name, sizeof zone->name, "%.255s", is_named ? real + sizeof ETC_ZONES : "");
    } else {
        snprintf(zone->name, sizeof zone->name, "%s", *given ? given : "UTC");
        snprintf(source, sizeof source, ETC_ZONES "/%s", zone->name);
    }
    CUBBY_TRY(file_copy(etc_fd, source, "localtime", error));
    if (chosen) {
        unlinkat(etc_fd, "timezone", 0); /* It names the machine's. */
    }
    return 0;
}

/* Matplotlib falls back along font.family for each glyph, and complains of any that is missing. */
static int matplotlibrc_put(int etc_fd, cubby_error *error) {
    const char *font = engine_chinese_font();
    char text[128];
    snprintf(text, sizeof text, "font.family: sans-serif%s%s\n", font ? ", " : "",
             font ? font : "");
    return file_put(etc_fd, "cubby/matplotlibrc", cubby_text_of(text), error);
}

/* Debian's Python has its start-up file in /etc, where a command's own PYTHONPATH cannot hide it.
 */
static int python_links_put(int etc_fd, cubby_error *error) {
    CUBBY_CLEANUP(globfree) glob_t found = {0};
    glob(ETC "python3*/sitecustomize.py", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        CUBBY_TRY(link_put(etc_fd, found.gl_pathv[i] + strlen(ETC),
                           ETC ETC_PYTHON "/sitecustomize.py", error));
    }
    return 0;
}

int etc_open(int state_fd, int *fd, etc_zone *zone, cubby_error *error) {
    parents_make(state_fd, "etc/");
    CUBBY_AUTO_CLOSE int etc = openat(state_fd, "etc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (etc < 0) {
        return cubby_fail_errno(error, "cannot open etc in the state folder");
    }
    for (size_t i = 0; i < CUBBY_COUNT(own_files); i++) {
        CUBBY_TRY(file_put(etc, own_files[i][0], cubby_text_of(own_files[i][1]), error));
    }
    for (size_t i = 0; i < CUBBY_COUNT(own_links); i++) {
        CUBBY_TRY(link_put(etc, own_links[i][0], own_links[i][1], error));
    }
    for (size_t i = 0; i < CUBBY_COUNT(copied_files); i++) {
        char source[PATH_MAX];
        snprintf(source, sizeof source, ETC "%s", copied_files[i]);
        CUBBY_TRY(file_copy(etc, source, copied_files[i], error));
    }
    CUBBY_TRY(zone_put(etc, zone, error));
    CUBBY_TRY(matplotlibrc_put(etc, error));
    CUBBY_TRY(python_links_put(etc, error));
    *fd = cubby_fd_move(&etc);
    return 0;
}

cubby_value *etc_shared_folders(int etc_fd) {
    cubby_value *paths = cubby_array();
    for (size_t i = 0; i < CUBBY_COUNT(shared_folders); i++) {
        glob_t found = {0};
        glob(shared_folders[i], GLOB_MARK | GLOB_NOSORT, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++) {
            cubby_text path = cubby_text_of(found.gl_pathv[j]);
            if (!cubby_text_ends_with(path, "/")) {
                continue;
            }
            if (cubby_text_starts_with(path, ETC)) {
                parents_make(etc_fd, path.data + strlen(ETC));
            }
            cubby_array_push_take(paths, cubby_string_text((cubby_text){path.data, path.size - 1}));
        }
        globfree(&found);
    }
    return paths;
}
