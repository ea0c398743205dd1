/* Checks a package by working out its index afresh from its files, and comparing. */
#include "tools/package/package.h"

#include "sdk/core/fields.h"
#include "sdk/core/file.h"
#include "sdk/runner/manifest.h"
#include "tools/package/archive.h"
#include "tools/package/library.h"

#include <cubby/encoding.h>
#include <cubby/plugin.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/utsname.h>

void package_clear(package *opened) {
    cubby_value_clear(&opened->files);
    cubby_value_clear(&opened->index);
    cubby_value_clear(&opened->manifest);
}

static int require(const cubby_value *files, const char *path, cubby_error *error) {
    if (cubby_get(files, path) == NULL) {
        return cubby_fail(error, CUBBY_INVALID, "the entry %s is missing", path);
    }
    return 0;
}

static int check_needs(const cubby_value *files, const library *found, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(found->needs); i++) {
        CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf(
            PLUGIN_INSTALLED_FOLDER "%s", cubby_as_string(cubby_at(found->needs, i), ""));
        if (cubby_get_text_key(files, cubby_as_text(path)) == NULL) {
            CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(path);
            return cubby_fail(error, CUBBY_INVALID, "it needs %s, which is missing",
                              cubby_as_text(quoted).data);
        }
    }
    return 0;
}

/* Checks one library against the plugin, and raises the plugin's glibc to cover it. */
static int fold_library(const cubby_value *files, cubby_text image, library *plugin,
                        cubby_error *error) {
    CUBBY_CLEANUP(library_clear) library found = {0};
    CUBBY_TRY(library_inspect(image, &found, error));
    if (strcmp(found.architecture, plugin->architecture) != 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is for %s, but the plugin is for %s",
                          found.architecture, plugin->architecture);
    }
    if (strverscmp(found.glibc, plugin->glibc) > 0) {
        memcpy(plugin->glibc, found.glibc, sizeof found.glibc);
    }
    return check_needs(files, &found, error);
}

static int inspect_plugin(const cubby_value *files, library *plugin, cubby_error *error) {
    CUBBY_TRY(library_inspect(cubby_get_text(files, PLUGIN_INSTALLED_PATH), plugin, error));
    if (plugin->abi_version == 0 || plugin->manifest == NULL) {
        return cubby_fail(error, CUBBY_INVALID, "it has no plugin entry");
    }
    if (plugin->abi_version != CUBBY_PLUGIN_ABI_VERSION) {
        return cubby_fail(error, CUBBY_INVALID, "it has plugin ABI %u, and this cubby has ABI %u",
                          plugin->abi_version, CUBBY_PLUGIN_ABI_VERSION);
    }
    if (!cubby_value_equals(plugin->manifest, cubby_get(files, PACKAGE_MANIFEST_PATH))) {
        return cubby_fail(error, CUBBY_INVALID, "it was built with another manifest.json");
    }
    if (cubby_count(plugin->needs) > 0 && !plugin->looks_beside_itself) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it would not find the libraries packed beside it: link it with "
                          "-Wl,--disable-new-dtags,-rpath,'$ORIGIN'");
    }
    return 0;
}

static cubby_value *digests_of(const cubby_value *files) {
    cubby_value *digests = cubby_object();
    for (size_t i = 0; i < cubby_count(files); i++) {
        if (!cubby_text_equals(cubby_key_at(files, i), PACKAGE_INDEX_PATH)) {
            char digest[CUBBY_SHA256_HEX_SIZE];
            cubby_sha256_hex(digest, cubby_as_text(cubby_at(files, i)));
            cubby_object_set_text_take(digests, cubby_key_at(files, i), cubby_string(digest));
        }
    }
    return digests;
}

/* The index without its digests. */
static int needs_of(const cubby_value *files, cubby_value **needs, cubby_error *error) {
    CUBBY_TRY(require(files, PLUGIN_INSTALLED_PATH, error));
    CUBBY_CLEANUP(library_clear) library plugin = {0};
    if (inspect_plugin(files, &plugin, error) < 0) {
        return cubby_error_prefix(error, PLUGIN_INSTALLED_PATH);
    }
    for (size_t i = 0; i < cubby_count(files); i++) {
        cubby_text path = cubby_key_at(files, i);
        if (cubby_text_starts_with(path, PLUGIN_INSTALLED_FOLDER) &&
            fold_library(files, cubby_as_text(cubby_at(files, i)), &plugin, error) < 0) {
            return cubby_error_prefix(error, "%s", path.data);
        }
    }
    *needs = CUBBY_OBJECT_OF(
        {"format", cubby_int(PACKAGE_FORMAT)}, {"abi", cubby_int(plugin.abi_version)},
        {"system", cubby_string("Linux")}, {"architecture", cubby_string(plugin.architecture)},
        {"glibc", cubby_string(plugin.glibc)});
    return cubby_value_failed(*needs) ? cubby_fail_memory(error) : 0;
}

int package_index(const cubby_value *files, cubby_value **index, cubby_error *error) {
    CUBBY_TRY(needs_of(files, index, error));
    cubby_object_set_take(*index, "files", digests_of(files));
    return 0;
}

static int parse_entry(const cubby_value *files, const char *path, cubby_value **value,
                       cubby_error *error) {
    CUBBY_TRY(require(files, path, error));
    if (cubby_json_parse(cubby_get_text(files, path), value, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    return 0;
}

static int read_index(package *opened, cubby_error *error) {
    if (cubby_get(opened->files, PACKAGE_INDEX_PATH) == NULL) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it has no " PACKAGE_INDEX_PATH ", so `cubby pack` did not make it");
    }
    CUBBY_TRY(parse_entry(opened->files, PACKAGE_INDEX_PATH, &opened->index, error));
    return fields_check_format(opened->index, "format", PACKAGE_FORMAT, error);
}

static int check_digests(const package *opened, cubby_error *error) {
    const cubby_value *listed = cubby_get(opened->index, "files");
    CUBBY_AUTO_VALUE cubby_value *digests = digests_of(opened->files);
    if (cubby_value_failed(digests)) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < cubby_count(digests); i++) {
        cubby_text path = cubby_key_at(digests, i);
        const cubby_value *stated = cubby_get_text_key(listed, path);
        if (!cubby_value_equals(stated, cubby_at(digests, i))) {
            return cubby_fail(error, CUBBY_INVALID, "the entry %s %s", path.data,
                              stated == NULL ? "is not listed in " PACKAGE_INDEX_PATH
                                             : "does not match its SHA-256");
        }
    }
    for (size_t i = 0; i < cubby_count(listed); i++) {
        if (cubby_get_text_key(digests, cubby_key_at(listed, i)) == NULL) {
            CUBBY_AUTO_VALUE cubby_value *path = cubby_string_text(cubby_key_at(listed, i));
            CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(path);
            return cubby_fail(error, CUBBY_INVALID, "the entry %s is missing",
                              cubby_as_text(quoted).data);
        }
    }
    return 0;
}

static int check_stated_needs(const package *opened, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *needs = NULL;
    CUBBY_TRY(needs_of(opened->files, &needs, error));
    for (size_t i = 0; i < cubby_count(needs); i++) {
        cubby_text key = cubby_key_at(needs, i);
        if (!cubby_value_equals(cubby_get_text_key(opened->index, key), cubby_at(needs, i))) {
            CUBBY_AUTO_VALUE cubby_value *real = cubby_json_string(cubby_at(needs, i));
            return cubby_fail(error, CUBBY_INVALID,
                              PACKAGE_INDEX_PATH " misstates \"%s\": the libraries say %s",
                              key.data, cubby_as_text(real).data);
        }
    }
    return 0;
}

/* Only the identity is compared: another release of cubby may generate the rest differently. */
static int check_langbot_files(const package *opened, cubby_error *error) {
    static const char *const identity[] = {"author", "name", "version"};
    CUBBY_TRY(require(opened->files, MANIFEST_PLUGIN_CODE_PATH, error));
    CUBBY_TRY(require(opened->files, MANIFEST_RUNNER_PATH, error));
    CUBBY_TRY(require(opened->files, MANIFEST_RUNNER_CODE_PATH, error));
    CUBBY_AUTO_VALUE cubby_value *plugin = NULL;
    CUBBY_TRY(parse_entry(opened->files, MANIFEST_PLUGIN_PATH, &plugin, error));
    for (size_t i = 0; i < CUBBY_COUNT(identity); i++) {
        if (!cubby_value_equals(cubby_get(cubby_get(plugin, "metadata"), identity[i]),
                                cubby_get(opened->manifest, identity[i]))) {
            return cubby_fail(error, CUBBY_INVALID,
                              MANIFEST_PLUGIN_PATH " and manifest.json differ in \"%s\"",
                              identity[i]);
        }
    }
    return 0;
}

int package_read(cubby_text zip, package *opened, cubby_error *error) {
    CUBBY_TRY(archive_read(zip, &opened->files, error));
    CUBBY_TRY(read_index(opened, error));
    CUBBY_TRY(check_digests(opened, error));
    CUBBY_TRY(require(opened->files, PACKAGE_MANIFEST_PATH, error));
    cubby_text manifest = cubby_get_text(opened->files, PACKAGE_MANIFEST_PATH);
    CUBBY_TRY(manifest_parse(manifest, &opened->manifest, error));
    CUBBY_TRY(check_langbot_files(opened, error));
    return check_stated_needs(opened, error);
}

int package_load(const char *path, cubby_buffer *zip, package *opened, cubby_error *error) {
    CUBBY_TRY(file_read(AT_FDCWD, path, zip, error));
    if (package_read(cubby_buffer_text(zip), opened, error) < 0) {
        return cubby_error_prefix(error, "%s", path);
    }
    return 0;
}

int package_check_target(const package *opened, const char *architecture, cubby_error *error) {
    struct utsname here;
    if (uname(&here) != 0) {
        return cubby_fail_errno(error, "cannot name this machine's architecture");
    }
    const char *target = architecture != NULL ? architecture : here.machine;
    const char *built_for = cubby_get_string(opened->index, "architecture", "");
    if (strcmp(built_for, target) != 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the package is for %s, not %s: use one built on that architecture",
                          built_for, target);
    }
    const char *glibc = cubby_get_string(opened->index, "glibc", "");
    if (architecture == NULL && strverscmp(glibc, gnu_get_libc_version()) > 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the package needs glibc %s, and this machine has %s: build it here",
                          glibc, gnu_get_libc_version());
    }
    return 0;
}

cubby_value *package_describe(const package *opened) {
    return cubby_string_printf("%s/%s %s (plugin ABI %d, Linux on %s, glibc %s or later)",
                               cubby_get_string(opened->manifest, "author", ""),
                               cubby_get_string(opened->manifest, "name", ""),
                               cubby_get_string(opened->manifest, "version", ""),
                               (int)cubby_get_int(opened->index, "abi", 0),
                               cubby_get_string(opened->index, "architecture", ""),
                               cubby_get_string(opened->index, "glibc", ""));
}
