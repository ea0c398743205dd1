/* Zips that are unpacked as a folder. Nothing is written: each path is only judged. */
#include "box/files/copy/zip.h"
#include "box/init/wire.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static int path_judge(copy_side *side, const char *path, cubby_error *error) {
    (void)side, (void)error;
    CUBBY_AUTO_VALUE cubby_value *framed = cubby_string_printf("/%s/", path);
    FUZZ_REQUIRE(strstr(cubby_as_text(framed).data, "/../") == NULL);
    FUZZ_REQUIRE(!*path || strstr(cubby_as_text(framed).data, "//") == NULL);
    return 0;
}

static int mode_judge(copy_side *side, const char *path, int64_t mode, cubby_error *error) {
    FUZZ_REQUIRE((mode & ~0777) == 0);
    return path_judge(side, path, error);
}

static int bytes_drop(copy_side *side, cubby_text bytes, cubby_error *error) {
    (void)side, (void)bytes, (void)error;
    return 0;
}

static int file_finish(copy_side *side, cubby_error *error) {
    (void)side, (void)error;
    return 0;
}

void fuzz_folder_zip(cubby_text input) {
    static const copy_operations operations = {.make_folder = path_judge,
                                               .set_folder_mode = mode_judge,
                                               .begin = mode_judge,
                                               .write = bytes_drop,
                                               .finish = file_finish};
    CUBBY_AUTO_CLOSE int zip = -1;
    FUZZ_REQUIRE(wire_file_of(input, &zip, NULL) == 0);
    const char *const encodings[] = {NULL, COPY_DEFAULT_ENCODING};
    for (size_t i = 0; i < CUBBY_COUNT(encodings); i++) {
        copy_side side = {.operations = &operations, .root = "out", .wait = cubby_wait_forever()};
        copy_unpacking options = {.max_bytes = 1 << 20, .encoding = encodings[i]};
        CUBBY_AUTO_VALUE cubby_value *summary = NULL;
        cubby_error error;
        fuzz_succeeded(copy_unpack(zip, &side, &options, &summary, &error), &error);
    }
}
