/* Lays out a package: the plugin, LangBot's manifests and loader, libraries, notices, index. */
#include "tools/package/pack.h"

#include "sdk/core/file.h"
#include "sdk/runner/manifest.h"
#include "tools/package/archive.h"
#include "tools/package/bundle.h"
#include "tools/package/library.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* These texts are part of the program, so that it packs with no checkout at hand. */
#define EMBED(name, path)                                                             \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n" \
            ".incbin \"" CUBBY_SOURCE_DIR "/" path "\"\n.byte 0\n.popsection");       \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(pack_plugin_code, "plugin/langbot/main.py");
EMBED(pack_runner_code, "plugin/langbot/runner.py");
EMBED(pack_icon, "plugin/langbot/icon.svg");
EMBED(pack_sdk_license, "LICENSE");

static const struct {
    const char *path;
    const char *text;
} stock_files[] = {
    {MANIFEST_PLUGIN_CODE_PATH, pack_plugin_code},
    {MANIFEST_RUNNER_CODE_PATH, pack_runner_code},
    {MANIFEST_ICON_PATH, pack_icon},
    {"requirements.txt", ""}, /* So that installing needs no network. */
    {"licenses/cubby-sdk.txt", pack_sdk_license},
};

static const struct {
    const char *path;
    const char *source;
} project_files[] = {
    {"README.md", "README.md"},
    {"LICENSE", "LICENSE"},
    {MANIFEST_ICON_PATH, "icon.svg"},
};

/* Starts `files` with the plugin and the manifest inside it. */
static int add_plugin(const char *plugin, cubby_value *files, cubby_value **manifest,
                      cubby_error *error) {
    CUBBY_TRY(bundle_file(plugin, PLUGIN_INSTALLED_PATH, files, error));
    CUBBY_CLEANUP(library_clear) library found = {0};
    if (library_inspect(cubby_get_text(files, PLUGIN_INSTALLED_PATH), &found, error) < 0) {
        return cubby_error_prefix(error, "%s", plugin);
    }
    if (found.abi_version == 0 || found.manifest == NULL) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s is not a plugin: define its entry with CUBBY_PLUGIN", plugin);
    }
    if (manifest_parse(cubby_as_text(found.manifest), manifest, error) < 0) {
        return cubby_error_prefix(error, "%s", plugin);
    }
    cubby_object_set_take(files, PACKAGE_MANIFEST_PATH, CUBBY_MOVE(found.manifest));
    return 0;
}

int pack_read_manifest(const char *plugin, cubby_value **manifest, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *files = cubby_object();
    return add_plugin(plugin, files, manifest, error);
}

static int add_project(const pack_options *options, const cubby_value *built, cubby_value *files,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    CUBBY_TRY(file_read_json(options->manifest, &manifest, error));
    if (!cubby_value_equals(manifest, built)) {
        return cubby_fail(error, CUBBY_INVALID, "%s was not built with %s as it is now: rebuild it",
                          options->plugin, options->manifest);
    }
    const char *slash = strrchr(options->manifest, '/');
    int folder_size = slash != NULL ? (int)(slash + 1 - options->manifest) : 0;
    for (size_t i = 0; i < CUBBY_COUNT(project_files); i++) {
        char source[PATH_MAX];
        snprintf(source, sizeof source, "%.*s%s", folder_size, options->manifest,
                 project_files[i].source);
        if (access(source, F_OK) == 0) {
            CUBBY_TRY(bundle_file(source, project_files[i].path, files, error));
        }
    }
    return 0;
}

/* YAML reads JSON, but not these characters as they stand: it refuses or folds them. */
static bool needs_yaml_escape(uint32_t character) {
    return (character >= 0x7F && character <= 0x9F) || character == 0x2028 || character == 0x2029 ||
           character == 0xFFFE || character == 0xFFFF;
}

static int add_document(const char *path, const cubby_value *document, cubby_value *files,
                        cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(ARCHIVE_MAX_FILE_BYTES);
    CUBBY_TRY(cubby_json_write_indented(&json, document, error));
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(ARCHIVE_MAX_FILE_BYTES);
    for (cubby_text rest = cubby_buffer_text(&json); rest.size > 0;) {
        const char *start = rest.data;
        uint32_t character = cubby_text_next(&rest);
        if (needs_yaml_escape(character)) {
            cubby_buffer_printf(&text, "\\u%04x", character);
        } else {
            cubby_buffer_append(&text, start, (size_t)(rest.data - start));
        }
    }
    cubby_buffer_append_string(&text, "\n");
    CUBBY_TRY(cubby_buffer_check(&text, path, error));
    cubby_object_set_take(files, path, cubby_bytes_take(&text));
    return 0;
}

static int add_langbot_files(const cubby_value *manifest, cubby_value *files, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *documents = manifest_to_langbot(manifest);
    if (cubby_value_failed(documents)) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(add_document(MANIFEST_PLUGIN_PATH, cubby_get(documents, "plugin"), files, error));
    CUBBY_TRY(add_document(MANIFEST_RUNNER_PATH, cubby_get(documents, "runner"), files, error));
    for (size_t i = 0; i < CUBBY_COUNT(stock_files); i++) {
        cubby_object_set_take(files, stock_files[i].path, cubby_string(stock_files[i].text));
    }
    const char *label = cubby_as_string(cubby_get_path(manifest, "label.en_US"), "");
    const char *summary = cubby_as_string(cubby_get_path(manifest, "description.en_US"), "");
    cubby_object_set_take(files, "README.md", cubby_string_printf("# %s\n\n%s\n", label, summary));
    return 0;
}

int pack_plugin(const pack_options *options, cubby_buffer *zip, package *packed,
                cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *files = cubby_object();
    CUBBY_AUTO_VALUE cubby_value *manifest = NULL;
    CUBBY_TRY(add_plugin(options->plugin, files, &manifest, error));
    CUBBY_TRY(add_langbot_files(manifest, files, error));
    if (options->manifest != NULL) {
        CUBBY_TRY(add_project(options, manifest, files, error));
    }
    CUBBY_TRY(bundle_libraries(options->plugin, options->notices, files, error));

    CUBBY_AUTO_VALUE cubby_value *index = NULL;
    if (package_index(files, &index, error) < 0 ||
        add_document(PACKAGE_INDEX_PATH, index, files, error) < 0 ||
        archive_write(files, zip, error) < 0 ||
        package_read(cubby_buffer_text(zip), packed, error) < 0) {
        return cubby_error_prefix(error, "cannot pack %s", options->plugin);
    }
    return 0;
}
