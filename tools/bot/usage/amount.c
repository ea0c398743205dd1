/* A comma and a point each group thousands in some countries, and begin a fraction in others. */
#include "tools/bot/usage/amount.h"

#include <ctype.h>
#include <cubby/value.h>
#include <stdio.h>
#include <string.h>

#define MAX_DIGITS 15

static const char USUAL[] = "a whole number such as 500k, 2M or 1,000,000, or off";

static const struct {
    const char *name;
    int64_t times;
} units[] = {{"", 1},           {"k", 1000},          {"thousand", 1000},
             {"m", 1000000},    {"million", 1000000}, {"mio", 1000000},
             {"b", 1000000000}, {"g", 1000000000},    {"billion", 1000000000},
             {"千", 1000},      {"万", 10000},        {"萬", 10000},
             {"亿", 100000000}, {"億", 100000000}};

static int64_t unit_of(cubby_text name) {
    name = cubby_text_trim(name);
    for (size_t i = 0; i < CUBBY_COUNT(units); i++) {
        if (cubby_text_is_word(name, units[i].name)) {
            return units[i].times;
        }
    }
    return 0;
}

typedef struct digits {
    int64_t number; /* With no regard to the marks between them. */
    int count, marks, after_mark;
    uint32_t mark;
    bool is_grouped; /* One kind of mark, with three digits after each. */
} digits;

static bool is_mark(uint32_t point) {
    return (point > 0 && point < 0x80 && strchr(",._' ", (int)point)) || point == 0xA0 ||
           point == 0x202F || point == 0x2019 || point == 0xFF0C;
}

/* Leaves what follows them in `text`. */
static digits digits_read(cubby_text *text) {
    digits read = {.is_grouped = true};
    for (cubby_text rest = *text; rest.size > 0 && read.count <= MAX_DIGITS; *text = rest) {
        uint32_t point = cubby_text_next(&rest);
        if (point >= '0' && point <= '9') {
            read.number = read.number * 10 + (point - '0');
            read.count++;
            read.after_mark++;
            continue;
        }
        if (!is_mark(point) || read.count == 0 || rest.size == 0 ||
            !isdigit((unsigned char)rest.data[0])) {
            break;
        }
        read.is_grouped &= read.marks++ == 0 ? read.count <= 3 && read.number > 0
                                             : point == read.mark && read.after_mark == 3;
        read.mark = point;
        read.after_mark = 0;
    }
    read.is_grouped &= read.marks == 0 || read.after_mark == 3;
    return read;
}

const char *amount_parse(cubby_text typed, int64_t *amount) {
    typed = cubby_text_trim(typed);
    digits read = digits_read(&typed);
    int64_t unit = unit_of(typed), scale = 1;
    bool may_be_fraction = unit > 1 && read.marks == 1 && (read.mark == '.' || read.mark == ',');
    if (read.count == 0 || unit == 0 || !(may_be_fraction || read.is_grouped)) {
        return USUAL;
    }
    if (may_be_fraction && read.is_grouped) {
        return "a number that has one reading. Before k or M, a comma or point with three digits "
               "after it could be a fraction or thousands";
    }
    if (read.number > MAX_AMOUNT / unit) {
        return "a smaller number, or off";
    }
    for (int i = 0; may_be_fraction && i < read.after_mark; i++) {
        scale *= 10;
    }
    *amount = read.number * unit / scale;
    return read.number * unit % scale == 0 ? NULL : USUAL;
}

amount_text amount_show(int64_t amount) {
    char plain[24];
    int size = snprintf(plain, sizeof plain, "%lld", (long long)(amount > 0 ? amount : 0));
    amount_text shown = {""};
    for (int from = 0, to = 0; from < size; from++) {
        if (from > 0 && (size - from) % 3 == 0) {
            shown.text[to++] = ',';
        }
        shown.text[to++] = plain[from];
    }
    return shown;
}
