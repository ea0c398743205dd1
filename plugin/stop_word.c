/* Reduces a message to its words in small letters, and reads them off against two lists. */
#include "plugin/stop_word.h"

#include <ctype.h>
#include <string.h>
#include <uchar.h>

#define MAX_LETTERS 64

static const char32_t STOPPING[] =
    U"stop|cancel|abort|halt|停|停止|停下|停下来|停下來|停一下|取消|中止|终止|終止|住手|别跑了|"
    U"別跑了|"
    U"ストップ|止めて|とめて|止まれ|やめて|やめろ|キャンセル|중지|정지|중단|멈춰|그만|취소|스톱|"
    U"para|pare|parar|alto|basta|detente|detén|detener|cancela|cancelar|arrête|arrete|arrêtez|"
    U"arretez|arrêter|annule|annuler|stopp|anhalten|abbrechen|aufhören|ferma|fermati|annulla|"
    U"стоп|стой|хватит|остановись|останови|остановить|отмена|зупинись|dur|durdur|iptal|"
    U"dừng|dừng lại|hủy|berhenti|hentikan|batal|หยุด|ยกเลิก|توقف|قف|रुको|रोको";

static const char32_t SOFTENING[] =
    U"please|pls|it|that|now|请|請|快|吧|啊|ください|해|해줘|줘|요|por favor|ya|bitte|пожалуйста";

static bool is_within(char32_t letter, char32_t first, char32_t last) {
    return letter >= first && letter <= last;
}

/* Enough of Unicode for the lists above. Gives a space for punctuation, symbols and emoji. */
static char32_t folded(char32_t letter) {
    letter -= is_within(letter, 0xFF01, 0xFF5E) ? 0xFEE0 : 0; /* Full-width ASCII. */
    if (letter < 0x80) {
        return isalnum((int)letter) ? (char32_t)tolower((int)letter) : ' ';
    }
    if (letter < 0xC0 || letter == U'،' || letter == U'।' || is_within(letter, 0x2000, 0x303F) ||
        is_within(letter, 0xFE00, 0xFF65) || is_within(letter, 0x1F000, 0x1FAFF)) {
        return ' ';
    }
    if (is_within(letter, U'À', U'Þ') || is_within(letter, U'А', U'Я')) {
        return letter + 0x20;
    }
    return letter == U'İ' ? 'i' : letter | is_within(letter, U'Ạ', U'ỹ');
}

/* A name ends at a space or a comma, or where ASCII gives way to a script that has no spaces. */
static void skip_mention(cubby_text *text) {
    for (char32_t last = 0; text->size > 0;) {
        cubby_text rest = *text;
        char32_t next = cubby_text_next(&rest);
        bool ends = next < 0x80
                        ? isspace((int)next) || next == ',' || next == '>'
                        : folded(next) == ' ' || (next >= 0x3040 && is_within(last, 1, 'z'));
        if (ends) {
            return;
        }
        last = next;
        *text = rest;
    }
}

/* The length of the longest entry of `list` that `words` begins with; 0 if there is none. */
static size_t longest_entry(const char32_t *words, const char32_t *list) {
    size_t longest = 0;
    while (*list) {
        size_t size = 0;
        bool same = true;
        for (; list[size] && list[size] != '|'; size++) {
            same = same && list[size] == words[size];
        }
        bool whole = same && (words[size] <= ' ' || words[size] >= 0x3040 || list[0] >= 0x3040);
        longest = whole && size > longest ? size : longest;
        list += size + (list[size] == '|');
    }
    return longest;
}

bool stop_word_is_all(cubby_text message) {
    char32_t words[MAX_LETTERS + 1] = {0};
    for (size_t size = 0; message.size > 0;) {
        char32_t next = cubby_text_next(&message), letter = folded(next);
        if (next == '@') {
            skip_mention(&message);
        }
        if (letter == ' ' && (size == 0 || words[size - 1] == ' ')) {
            continue;
        }
        if (size == MAX_LETTERS) {
            return false;
        }
        words[size++] = letter;
    }
    bool stops = false;
    for (const char32_t *rest = words; *rest; rest += *rest == ' ') {
        size_t stopping = longest_entry(rest, STOPPING);
        size_t size = stopping ? stopping : longest_entry(rest, SOFTENING);
        if (size == 0) {
            return false;
        }
        stops |= stopping > 0;
        rest += size;
    }
    return stops;
}
