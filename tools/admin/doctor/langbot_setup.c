/* Finds how a LangBot is run and where its box folder is, and writes out both sides' settings. */
#include "tools/admin/doctor/langbot_setup.h"

#include "sdk/core/file.h"
#include "system/installation.h"

#include <arpa/inet.h>
#include <cubby/encoding.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_SETTINGS_BYTES ((size_t)4 << 20)
#define LANGBOT_CONFIG "data/config.yaml"
#define SERVICE_SETTINGS "Cubby: set these in /etc/cubby/cubby.env, then `systemctl restart cubby`"
#define LINES(...) CUBBY_ARRAY_OF(__VA_ARGS__)
#define LINE(...) cubby_string_printf(__VA_ARGS__)

/* Compose reads the override whose name matches its file's. */
static const char *const compose_names[][2] = {
    {"compose.yaml", "compose.override.yaml"},
    {"compose.yml", "compose.override.yml"},
    {"docker-compose.yml", "docker-compose.override.yml"},
    {"docker-compose.yaml", "docker-compose.override.yaml"},
};

typedef struct site {
    int fd;
    char *path;
    const char *override;                    /* NULL if it does not run under Compose. */
    cubby_value *folder, *box_root, *deploy; /* Quoted for a shell. */
    char token[49];
} site;

static void site_clear(site *site) {
    cubby_fd_clear(&site->fd);
    free(site->path);
    cubby_value_free(site->folder);
    cubby_value_free(site->box_root);
    cubby_value_free(site->deploy);
}

static bool has(int folder_fd, const char *name) {
    return faccessat(folder_fd, name, F_OK, 0) == 0;
}

static const char *override_name(int folder_fd) {
    for (size_t i = 0; i < CUBBY_COUNT(compose_names); i++) {
        if (has(folder_fd, compose_names[i][0])) {
            return compose_names[i][1];
        }
    }
    return NULL;
}

/* A checkout is run either from its top, with uv, or from its docker/ folder. */
static int site_find(site *site, const char *given, cubby_error *error) {
    CUBBY_AUTO_CLOSE int top = open(given, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0) {
        return cubby_fail_errno(error, "cannot open %s", given);
    }
    bool is_here = has(top, LANGBOT_CONFIG) || override_name(top);
    CUBBY_AUTO_VALUE cubby_value *path = LINE("%s/%s", given, is_here ? "." : "docker");
    site->path = realpath(cubby_as_text(path).data, NULL);
    site->fd = site->path ? open(site->path, O_PATH | O_CLOEXEC) : -1;
    site->override = site->fd < 0 ? NULL : override_name(site->fd);
    if (site->fd < 0 || (!site->override && !has(site->fd, LANGBOT_CONFIG))) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "found neither " LANGBOT_CONFIG " nor a Compose file in %s: name the "
                          "folder that LangBot is started from, as a user who may read it",
                          given);
    }
    return 0;
}

/* The value on the last line that starts with `key`. LangBot's YAML and a .env both keep the one
 * path that is wanted on a line of its own. */
static cubby_text setting_find(cubby_text text, const char *key) {
    cubby_text found = cubby_text_of("");
    for (const char *at = cubby_text_skip_bom(text).data; *at; at += strcspn(at, "\n")) {
        at += strspn(at, " \t\r\n");
        at += strncmp(at, "export ", strlen("export ")) == 0 ? strlen("export ") : 0;
        if (strncmp(at, key, strlen(key)) != 0) {
            continue;
        }
        at += strlen(key);
        at += strspn(at, " \t");
        bool is_quoted = *at == '\'' || *at == '"';
        found.data = at + is_quoted;
        found.size = strcspn(found.data, is_quoted ? (char[]){*at, '\n', '\0'} : "\n");
        const char *comment = is_quoted ? NULL : memmem(found.data, found.size, " #", 2);
        found.size = comment ? (size_t)(comment - found.data) : found.size;
        found = cubby_text_trim(found);
    }
    return found;
}

static cubby_value *quoted(cubby_text text) {
    CUBBY_AUTO_BUFFER cubby_buffer word = cubby_buffer_init(8 * (size_t)PATH_MAX);
    cubby_buffer_append_quoted(&word, text);
    return cubby_string_take(&word);
}

static int box_root_find(site *site, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_SETTINGS_BYTES);
    const char *file = site->override ? ".env" : LANGBOT_CONFIG;
    int result = file_read(site->fd, file, &text, error);
    if (result < 0 && result != CUBBY_NOT_FOUND) {
        return cubby_error_prefix(error, "%s", site->path);
    }
    cubby_text set =
        setting_find(cubby_buffer_text(&text), site->override ? "LANGBOT_BOX_ROOT=" : "host_root:");
    if (cubby_text_starts_with(set, "./")) {
        set = (cubby_text){set.data + 2, set.size - 2};
    }
    set = set.size > 0 ? set : cubby_text_of("data/box");
    bool is_absolute = set.data[0] == '/';
    CUBBY_AUTO_VALUE cubby_value *root = LINE("%s%s%.*s", is_absolute ? "" : site->path,
                                              is_absolute ? "" : "/", (int)set.size, set.data);
    const char *path = cubby_as_text(root).data;
    if (strpbrk(path, ",$") || set.data[0] == '~') {
        return cubby_fail(error, CUBBY_INVALID,
                          "LangBot's box folder is %s: set a plain path in %s, with no comma, "
                          "variable or ~",
                          set.data[0] == '~' ? "under ~" : path, file);
    }
    site->box_root = quoted(cubby_as_text(root));
    return 0;
}

/* What containers know as host-gateway. */
static cubby_value *bridge_listen_line(void) {
    char address[INET_ADDRSTRLEN] = "172.17.0.1";
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (strcmp(each->ifa_name, "docker0") == 0 && each->ifa_addr &&
            each->ifa_addr->sa_family == AF_INET) {
            const struct sockaddr_in *found = (const void *)each->ifa_addr;
            inet_ntop(AF_INET, &found->sin_addr, address, sizeof address);
        }
    }
    freeifaddrs(all);
    return LINE("CUBBY_LISTEN=%s:5410", address);
}

static const char *word(const cubby_value *value) {
    return cubby_as_text(value).data;
}

static cubby_value *step_take(const char *where, cubby_value *lines) {
    return CUBBY_OBJECT_OF({"where", cubby_string(where)}, {"lines", lines});
}

static cubby_value *recipe_take(const char *title, cubby_value *steps) {
    return CUBBY_OBJECT_OF({"title", cubby_string(title)}, {"steps", steps});
}

static cubby_value *host_service_take(const site *site, const char *title, cubby_value *listen,
                                      cubby_value *langbot_step) {
    cubby_value *settings = LINES(LINE("CUBBY_TOKEN_LANGBOT=%s", site->token), listen,
                                  LINE("CUBBY_MOUNT_ROOT=%s", word(site->box_root)));
    return recipe_take(title,
                       CUBBY_ARRAY_OF(step_take("Run, as LangBot's user",
                                                LINES(LINE("mkdir -p %s", word(site->box_root)))),
                                      step_take(SERVICE_SETTINGS, settings), langbot_step));
}

/* cp asks before it replaces an override of the operator's own. With ours in place, Compose does
 * nothing until it has the token, of which the last in .env counts. */
static cubby_value *compose_step_take(const site *site, const char *kind, cubby_value *extra,
                                      cubby_value *more) {
    return step_take(
        "LangBot: run",
        LINES(LINE("cd %s", word(site->folder)),
              LINE("cp -i %s/compose/%s.yaml %s", word(site->deploy), kind, site->override),
              LINE("printf '\\nLANGBOT_BOX_CONTROL_TOKEN=%s\\n' >> .env", site->token), extra, more,
              LINE("docker compose up -d")));
}

static cubby_value *compose_recipes(const site *site) {
    const char *deploy = word(site->deploy);
    cubby_value *build =
        step_take("Cubby: run, at the top of a checkout",
                  LINES(LINE("docker build -t localhost/cubby -f tools/deploy/Containerfile .")));
    cubby_value *in_container = compose_step_take(
        site, "container", LINE("cp %s/profiles/seccomp.json cubby-seccomp.json", deploy),
        LINE("cp %s/profiles/cubby-container.apparmor /etc/apparmor.d/cubby-container && "
             "apparmor_parser -r /etc/apparmor.d/cubby-container",
             deploy));
    return CUBBY_ARRAY_OF(
        host_service_take(
            site, "Cubby on the host, LangBot in containers", bridge_listen_line(),
            compose_step_take(site, "host", LINE("docker compose rm -sf langbot_box"), NULL)),
        recipe_take("Or Cubby in a container too", CUBBY_ARRAY_OF(build, in_container)));
}

static cubby_value *host_recipes(const site *site) {
    return CUBBY_ARRAY_OF(host_service_take(
        site, "Cubby and LangBot on the host", LINE("CUBBY_LISTEN=127.0.0.1:5410"),
        step_take("LangBot: restart it with these in its environment",
                  LINES(LINE("LANGBOT_BOX_CONTROL_TOKEN=%s", site->token),
                        LINE("BOX__ENABLED=true"),
                        LINE("BOX__RUNTIME__ENDPOINT=ws://127.0.0.1:5410")))));
}

int langbot_setup_recipes(const char *folder, cubby_value **recipes, cubby_error *error) {
    CUBBY_CLEANUP(site_clear) site site = {.fd = -1};
    CUBBY_TRY(site_find(&site, folder, error));
    CUBBY_TRY(box_root_find(&site, error));
    CUBBY_AUTO_BUFFER cubby_buffer deploy = cubby_buffer_init(PATH_MAX);
    CUBBY_TRY(installation_path("share/cubby/deploy", &deploy, error));
    site.deploy = quoted(cubby_buffer_text(&deploy));
    site.folder = quoted(cubby_text_of(site.path));
    cubby_random_hex(site.token, sizeof site.token);
    *recipes = site.override ? compose_recipes(&site) : host_recipes(&site);
    return 0;
}
