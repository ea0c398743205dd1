/* Shows only words of a harmless shape, since a secret can have any other. */
#include "plugin/commands/label.h"

#include <ctype.h>
#include <string.h>

#define MAX_BYTES 60

static bool is_made_of(cubby_text word, bool letters, const char *signs) {
    for (size_t i = 0; i < word.size; i++) {
        unsigned char next = (unsigned char)word.data[i];
        if (!(letters && (next >= 0x80 || isalnum(next))) && !(next && strchr(signs, next))) {
            return false;
        }
    }
    return true;
}

static bool is_harmless(cubby_text word, bool is_program) {
    bool is_file = cubby_text_starts_with(word, "./") ||
                   cubby_text_starts_with(word, "/workspace") ||
                   cubby_text_ends_with(word, ".py") || cubby_text_ends_with(word, ".sh") ||
                   cubby_text_ends_with(word, ".js");
    bool one_dot = memchr(word.data, '.', word.size) == memrchr(word.data, '.', word.size);
    return ((is_program || is_file) && is_made_of(word, true, "(./_-")) ||
           (one_dot && is_made_of(word, false, "0123456789.$&|;"));
}

cubby_value *command_label(const char *tool, cubby_text command) {
    if (strcmp(tool, "python") == 0) {
        return cubby_string("Python code");
    }
    command = cubby_text_trim(command);
    size_t shown = 0;
    for (bool is_program = true; shown < command.size;) {
        cubby_text word = {command.data + shown + (shown > 0), 0};
        while (word.data + word.size < command.data + command.size &&
               !isspace((unsigned char)word.data[word.size])) {
            word.size++;
        }
        size_t end = (size_t)(word.data - command.data) + word.size;
        bool is_flag =
            word.size == 2 && word.data[0] == '-' && isalpha((unsigned char)word.data[1]);
        if (end > MAX_BYTES || word.size == 0 || !(is_flag || is_harmless(word, is_program))) {
            break;
        }
        shown = end;
        if (is_flag || end == command.size || command.data[end] != ' ') {
            break;
        }
        is_program = strchr("&|;", word.data[word.size - 1]) != NULL;
    }
    return shown == 0 ? cubby_string("a command")
                      : cubby_string_printf("%.*s%s", (int)shown, command.data,
                                            shown < command.size ? " ..." : "");
}
