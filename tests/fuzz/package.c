/* Packages. Checksums would stop a changed zip early, so the parts inside are also fed alone. */
#include "tools/package/package.h"

#include "sdk/runner/manifest.h"
#include "tests/fuzz/fuzz.h"
#include "tools/package/archive.h"

#include <cubby/encoding.h>
#include <string.h>

static void read_as_zip(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *files = NULL;
    CUBBY_CLEANUP(package_clear) package opened = {0};
    cubby_error error;
    if (fuzz_succeeded(archive_read(input, &files, &error), &error)) {
        for (size_t i = 0; i < cubby_count(files); i++) {
            CUBBY_AUTO_VALUE cubby_value *path =
                cubby_string_printf("/%s/", cubby_key_at(files, i).data);
            FUZZ_REQUIRE(strstr(cubby_as_text(path).data, "/../") == NULL);
            FUZZ_REQUIRE(strstr(cubby_as_text(path).data, "//") == NULL);
        }
        fuzz_succeeded(package_read(input, &opened, &error), &error);
    }
}

void fuzz_package(cubby_text input) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error error;
    if (cubby_text_starts_with(input, "\177ELF")) {
        CUBBY_AUTO_VALUE cubby_value *files =
            CUBBY_OBJECT_OF({PLUGIN_INSTALLED_PATH, cubby_bytes(input.data, input.size)});
        fuzz_succeeded(package_index(files, &result, &error), &error);
    } else if (cubby_json_parse(input, &result, NULL) == 0) {
        fuzz_succeeded(manifest_validate(result, &error), &error);
    } else {
        read_as_zip(input);
    }
}
