/* Asks the box which spelling it has, with a script that needs only a shell. */
#include "plugin/box/spelling.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <string.h>
#include <utf8proc.h>

#define MAX_SCRIPT_BYTES 65536

static const char STEP[] =
    "at=; step() {\n"
    "  for part; do [ -e \"$at$part\" ] || [ -L \"$at$part\" ] && break; done\n"
    "  at=$at$part\n"
    "}\n";

static char *composed(const char *text) {
    return (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
}

static char *decomposed(const char *text) {
    return (char *)utf8proc_NFD((const utf8proc_uint8_t *)text);
}

static bool are_same(const char *left, const char *right) {
    return left && right && strcmp(left, right) == 0;
}

/* The part as typed also comes last, for a file that is yet to be made. */
static void append_step(cubby_buffer *script, cubby_text part) {
    CUBBY_AUTO_VALUE cubby_value *typed = cubby_string_text(part);
    const char *text = cubby_as_string(typed, "");
    CUBBY_AUTO_FREE char *one = composed(text), *other = decomposed(text);
    const char *forms[] = {text, one, other, text};
    cubby_buffer_append_string(script, "step");
    for (size_t i = 0; i < CUBBY_COUNT(forms); i++) {
        cubby_buffer_append_string(script, " ");
        cubby_buffer_append_quoted(script, cubby_text_of(forms[i] ? forms[i] : text));
    }
    cubby_buffer_append_string(script, "\n");
}

cubby_value *spelling_find(struct box *box, const cubby_value *path) {
    const char *rest = cubby_as_string(path, "");
    CUBBY_AUTO_FREE char *one = composed(rest), *other = decomposed(rest);
    if (are_same(one, other) || !catalog_grants(box->link->context, "exec")) {
        return cubby_value_ref(path);
    }
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&script, STEP);
    for (size_t size; *rest; rest += size) {
        size = 1 + strcspn(rest + 1, "/");
        append_step(&script, (cubby_text){rest, size});
    }
    cubby_buffer_append_string(&script, "printf %s \"$at\"");
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error ignored = {0};
    sandbox_run_take(&(struct sandbox){box}, &script, &result, &ignored);
    CUBBY_AUTO_FREE char *found = composed(cubby_get_string(result, "stdout", ""));
    return cubby_value_ref(are_same(found, one) ? cubby_get(result, "stdout") : path);
}
