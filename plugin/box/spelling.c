/* Asks the box which spelling it has, with a script that needs only a shell. */
#include "plugin/box/spelling.h"

#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <string.h>
#include <utf8proc.h>

#define MAX_SCRIPT_BYTES 65536
#define FORMS 3

/* `step FORM...` prints the number of the first form that is there, or else 0. */
static const char STEP[] = "at=; step() {\n"
                           "  n=0\n"
                           "  for part; do\n"
                           "    [ -e \"$at$part\" ] || [ -L \"$at$part\" ] && break\n"
                           "    n=$((n + 1))\n"
                           "  done\n"
                           "  [ $n = $# ] && n=0 part=$1\n"
                           "  at=$at$part\n"
                           "  printf $n\n"
                           "}\n";

/* As typed, in NFC and in NFD. */
static cubby_value *forms_of(cubby_text part) {
    cubby_value *typed = cubby_string_text(part);
    const char *text = cubby_as_string(typed, "");
    CUBBY_AUTO_FREE char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
    CUBBY_AUTO_FREE char *decomposed = (char *)utf8proc_NFD((const utf8proc_uint8_t *)text);
    return CUBBY_ARRAY_OF(typed, cubby_string(composed ? composed : text),
                          cubby_string(decomposed ? decomposed : text));
}

cubby_value *spelling_find(struct box *box, const cubby_value *path) {
    CUBBY_AUTO_VALUE cubby_value *whole = forms_of(cubby_as_text(path));
    if (cubby_value_equals(cubby_at(whole, 1), cubby_at(whole, 2)) ||
        !catalog_grants(box->link->context, "exec")) {
        return cubby_value_ref(path);
    }
    CUBBY_AUTO_VALUE cubby_value *parts = cubby_array(), *result = NULL;
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&script, STEP);
    for (const char *rest = cubby_as_string(path, ""); *rest;) {
        cubby_text part = {rest, 1 + strcspn(rest + 1, "/")};
        cubby_value *forms = forms_of(part);
        cubby_buffer_append_string(&script, "\nstep");
        for (size_t i = 0; i < FORMS; i++) {
            cubby_buffer_append_string(&script, " ");
            cubby_buffer_append_quoted(&script, cubby_as_text(cubby_at(forms, i)));
        }
        cubby_array_push_take(parts, forms);
        rest += part.size;
    }
    cubby_error ignored = {0};
    sandbox_run_take(&(struct sandbox){box}, &script, &result, &ignored);
    const char *chosen = cubby_get_string(result, "stdout", "");
    if (strspn(chosen, "012") != cubby_count(parts)) {
        return cubby_value_ref(path);
    }
    CUBBY_AUTO_BUFFER cubby_buffer found = cubby_buffer_init(MAX_SCRIPT_BYTES);
    for (size_t i = 0; i < cubby_count(parts); i++) {
        cubby_buffer_append_text(
            &found, cubby_as_text(cubby_at(cubby_at(parts, i), (size_t)(chosen[i] - '0'))));
    }
    return cubby_string_take(&found);
}
