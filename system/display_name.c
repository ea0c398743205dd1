/* Cleaning and comparing names. */
#include "system/display_name.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>

typedef struct replacement {
    uint32_t first, last;
    const char *by;
} replacement;

/* Joiners and variation selectors stay: scripts and emoji need them. */
static const replacement replacements[] = {
    {0, 0x20, " "},        {'(', '(', "["},       {')', ')', "]"},       {0x7F, 0xA0, " "},
    {0xAD, 0xAD, ""},      {0x61C, 0x61C, ""},    {0x115F, 0x1160, " "}, {0x2000, 0x200A, " "},
    {0x200B, 0x200B, ""},  {0x200E, 0x200F, ""},  {0x2028, 0x2029, " "}, {0x202A, 0x202E, ""},
    {0x202F, 0x202F, " "}, {0x205F, 0x205F, " "}, {0x2060, 0x206F, ""},  {0x2768, 0x2768, "["},
    {0x2769, 0x2769, "]"}, {0x2800, 0x2800, " "}, {0x3000, 0x3000, " "}, {0x3164, 0x3164, " "},
    {0xFE59, 0xFE59, "["}, {0xFE5A, 0xFE5A, "]"}, {0xFEFF, 0xFEFF, ""},  {0xFF08, 0xFF08, "["},
    {0xFF09, 0xFF09, "]"}, {0xFFA0, 0xFFA0, " "}, {0xFFF9, 0xFFFB, ""},  {0xE0000, 0xE007F, ""},
};

static const char *replacement_of(uint32_t character) {
    for (size_t i = 0; i < CUBBY_COUNT(replacements) && character >= replacements[i].first; i++) {
        if (character <= replacements[i].last) {
            return replacements[i].by;
        }
    }
    return NULL;
}

cubby_value *display_name_clean(cubby_text name) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(4 * DISPLAY_NAME_MAX_CHARS);
    bool after_space = true;
    for (size_t count = 0; name.size > 0 && count < DISPLAY_NAME_MAX_CHARS;) {
        const char *from = name.data;
        const char *by = replacement_of(cubby_text_next(&name));
        cubby_text next = by ? cubby_text_of(by) : (cubby_text){from, (size_t)(name.data - from)};
        bool is_space = cubby_text_equals(next, " ");
        if (next.size > 0 && !(is_space && after_space)) {
            cubby_buffer_append_utf8(&line, next);
            after_space = is_space;
            count++;
        }
    }
    return cubby_string_text(cubby_text_trim(cubby_buffer_text(&line)));
}

static locale_t unicode;

static void unicode_load(void) {
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* By way of the capital, so that both of Greek's small sigmas are one. */
static wint_t fold(uint32_t character) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, unicode_load);
    return unicode ? towlower_l(towupper_l(character, unicode), unicode) : towlower(character);
}

/* A number, as Telegram's and QQ's ids are; one word with a colon inside, as Matrix's are; or a
 * box's id or name. A Matrix room's alias stands for its name. */
static bool has_form_of_id(const char *word) {
    static const char *const starts[] = {"group_",  "person_", "group-",
                                         "runner-", "chat/",   "langbot/"};
    const char *digits = word + (word[0] == '-'), *colon = strchr(word, ':');
    size_t size = strlen(word);
    bool is_id =
        strspn(digits, "0123456789") == strlen(digits) || (colon && colon[1] && word[0] != '#') ||
        (size >= 4 && strspn(word, "0123456789abcdef") == size && strpbrk(word, "0123456789"));
    for (size_t i = 0; i < CUBBY_COUNT(starts); i++) {
        is_id |= cubby_text_starts_with(cubby_text_of(word), starts[i]);
    }
    return is_id && !strchr(word, ' ');
}

bool display_name_matches(cubby_text name, cubby_text typed) {
    CUBBY_AUTO_VALUE cubby_value *known = display_name_clean(name);
    CUBBY_AUTO_VALUE cubby_value *asked = display_name_clean(typed);
    cubby_text left = cubby_as_text(known), right = cubby_as_text(asked);
    if (has_form_of_id(cubby_as_string(asked, ""))) {
        return false;
    }
    while (left.size > 0 && right.size > 0) {
        if (fold(cubby_text_next(&left)) != fold(cubby_text_next(&right))) {
            return false;
        }
    }
    return left.size == 0 && right.size == 0;
}
