/* Without vowels a code spells no word, and without X it is not taken for a blank in a form. */
#include "tools/bot/access/code.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <stdlib.h>
#include <string.h>

static const char alphabet[] = "BCDFGHJKLMNPQRSTVWZ";
#define ALPHABET_SIZE (sizeof alphabet - 1)

static void set_letter(pairing_code *code, size_t index, char letter) {
    size_t at = index + index / 4;
    code->text[at] = letter;
    if (index > 0 && index % 4 == 0) {
        code->text[at - 1] = '-';
    }
}

pairing_code code_new(size_t letters) {
    pairing_code code = {0};
    for (size_t i = 0; i < letters; i++) {
        char hex[9];
        cubby_random_hex(hex, sizeof hex);
        set_letter(&code, i, alphabet[strtoul(hex, NULL, 16) % ALPHABET_SIZE]);
    }
    return code;
}

pairing_code code_read(cubby_text text, size_t letters) {
    pairing_code code = {0};
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        int next = toupper((unsigned char)text.data[i]);
        if (next == '-' || isspace(next)) {
            continue;
        }
        if (count == letters || !memchr(alphabet, next, ALPHABET_SIZE)) {
            return (pairing_code){0};
        }
        set_letter(&code, count++, (char)next);
    }
    return count == letters ? code : (pairing_code){0};
}

pairing_code code_find(cubby_text text, size_t letters) {
    pairing_code code = code_read(text, letters);
    for (size_t start = 0, end = 0; !code.text[0] && end <= text.size; end++) {
        if (end == text.size ||
            !(isalnum((unsigned char)text.data[end]) || text.data[end] == '-')) {
            code = code_read((cubby_text){text.data + start, end - start}, letters);
            start = end + 1;
        }
    }
    return code;
}
