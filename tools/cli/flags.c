/* Reading a command line, and the environment, into the targets that flag tables describe. */
#include "tools/cli/command.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Largest first. The first name of each scale is the one that the help shows. */
typedef struct unit {
    const char *name;
    int64_t scale;
} unit;

static const unit number_units[] = {{"", 1}, {NULL, 0}};
static const unit size_units[] = {{"T", 1LL << 40}, {"TB", 1LL << 40}, {"TiB", 1LL << 40},
                                  {"G", 1 << 30},   {"GB", 1 << 30},   {"GiB", 1 << 30},
                                  {"M", 1 << 20},   {"MB", 1 << 20},   {"MiB", 1 << 20},
                                  {"K", 1 << 10},   {"KB", 1 << 10},   {"KiB", 1 << 10},
                                  {"", 1},          {"B", 1},          {NULL, 0}};
static const unit duration_units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000},
                                      {"", 1000},      {"ms", 1},      {NULL, 0}};

static const struct {
    const unit *units;
    const char *expected;
} quantities[] = {
    [FLAG_NUMBER] = {number_units, "a whole number, 0 or more"},
    [FLAG_SIZE] = {size_units, "a size such as 512M or 2G"},
    [FLAG_DURATION] = {duration_units, "a time such as 30s, 5m, 2h or 14d"},
};

static void *flag_slot(const flag_group *group, const flag *which) {
    return (char *)group->target + which->offset;
}

static bool quantity_parse(const char *text, const unit *units, int64_t *quantity) {
    char *end = NULL;
    double number = strtod(text, &end);
    size_t digits = strspn(text, units == number_units ? "0123456789" : "0123456789.");
    if (digits == 0 || end != text + digits) {
        return false;
    }
    for (const unit *each = units; each->name != NULL; each++) {
        double scaled = number * (double)each->scale;
        if (strcasecmp(end, each->name) == 0 && scaled < 0x1p53) {
            *quantity = (int64_t)(scaled + 0.5);
            return true;
        }
    }
    return false;
}

static bool switch_parse(const char *text, bool *on) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < CUBBY_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2 == 1;
            return true;
        }
    }
    return false;
}

static void list_add(cubby_value **list, cubby_text item) {
    if (*list == NULL) {
        *list = cubby_array();
    }
    cubby_array_push_take(*list, cubby_string_text(item));
}

const char *flag_parse(const flag *which, void *target, const char *text) {
    void *slot = (char *)target + which->offset;
    switch (which->type) {
    case FLAG_SWITCH:
        return switch_parse(text, slot) ? NULL : "true or false";
    case FLAG_STRING:
        *(const char **)slot = text;
        return NULL;
    case FLAG_LIST:
        list_add(slot, cubby_text_of(text));
        return NULL;
    default:
        return quantity_parse(text, quantities[which->type].units, slot)
                   ? NULL
                   : quantities[which->type].expected;
    }
}

/* `source` is the flag or variable as the user wrote it. False after reporting a mistake. */
static bool flag_set(const flag_group *group, const flag *which, const char *source,
                     const char *text) {
    const char *expected = flag_parse(which, group->target, text);
    if (expected != NULL) {
        command_misuse("%s wants %s, not \"%.200s\"", source, expected, text);
    }
    return expected == NULL;
}

/* A variable's value loses the space or carriage return that a settings file leaves around it,
 * and a list's items are joined by commas. */
static bool flag_from_environment(const flag_group *group, const flag *which) {
    char name[96];
    (void)snprintf(name, sizeof name, "CUBBY_%s", which->name);
    for (char *c = name; *c != '\0'; c++) {
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    }
    cubby_text value = cubby_text_trim(cubby_text_of(getenv(name)));
    if (value.size == 0) {
        return true;
    }
    ((char *)value.data)[value.size] = '\0';
    if (which->type != FLAG_LIST) {
        return flag_set(group, which, name, value.data);
    }
    for (const char *item = value.data; *item != '\0'; item += strspn(item, ",")) {
        size_t size = strcspn(item, ",");
        list_add(flag_slot(group, which), cubby_text_trim((cubby_text){item, size}));
        item += size;
    }
    return true;
}

static void print_default(const flag *which, const void *slot) {
    if (which->type == FLAG_STRING && *(const char *const *)slot != NULL) {
        printf(" (default %s)", *(const char *const *)slot);
    }
    int64_t quantity = which->type >= FLAG_NUMBER ? *(const int64_t *)slot : 0;
    if (quantity > 0) {
        const unit *fitting = quantities[which->type].units;
        while (quantity % fitting->scale != 0) {
            fitting++;
        }
        printf(" (default %" PRId64 "%s)", quantity / fitting->scale, fitting->name);
    }
}

static void print_help(const command_line *line) {
    printf("Usage: %s\n", line->usage);
    for (const flag_group *group = line->groups; group < line->groups + line->group_count;
         group++) {
        printf("\n%s%s:\n", group->title == NULL ? "Options" : group->title,
               group->from_environment ? " (--some-name is also read from CUBBY_SOME_NAME)" : "");
        for (const flag *which = group->flags; which->name != NULL; which++) {
            int width = which->letter == 0 ? printf("  ") : printf("  -%c, ", which->letter);
            width += printf("--%s %s", which->name, which->argument ? which->argument : "");
            printf("%*s%s", width < 30 ? 30 - width : 1, "", which->help);
            print_default(which, flag_slot(group, which));
            putchar('\n');
        }
    }
}

/* Finds the flag that `word`, as "--name" or "-n", stands for. */
static const flag *flag_find(const command_line *line, const char *word, const flag_group **group) {
    for (*group = line->groups; *group < line->groups + line->group_count; (*group)++) {
        for (const flag *which = (*group)->flags; which->name != NULL; which++) {
            if (word[1] == '-' ? strcmp(word + 2, which->name) == 0
                               : word[1] == which->letter && word[2] == '\0') {
                return which;
            }
        }
    }
    return NULL;
}

/* Reads the flag at argv[*at], and its value. False after reporting a mistake. */
static bool flag_read(const command_line *line, int argc, char **argv, int *at) {
    const char *equals = strchr(argv[*at], '=');
    char word[96];
    (void)snprintf(word, sizeof word, "%.*s", (int)strcspn(argv[*at], "="), argv[*at]);
    const flag_group *group = NULL;
    const flag *which = flag_find(line, word, &group);
    if (which == NULL) {
        command_misuse("there is no option %s: see --help", word);
        return false;
    }
    if (equals != NULL || which->type == FLAG_SWITCH) {
        return flag_set(group, which, word, equals != NULL ? equals + 1 : "true");
    }
    if (++*at == argc) {
        command_misuse("%s wants a value: %s", word, which->argument ? which->argument : "VALUE");
        return false;
    }
    return flag_set(group, which, word, argv[*at]);
}

static bool count_arguments(const command_line *line) {
    int usage_size = (int)strcspn(line->usage, "\n");
    if (line->argument_count < line->min_arguments) {
        command_misuse("an argument is missing. Usage: %.*s", usage_size, line->usage);
        return false;
    }
    if (line->argument_count > line->max_arguments) {
        command_misuse("\"%.200s\" is one argument too many. Usage: %.*s",
                       line->arguments[line->max_arguments], usage_size, line->usage);
        return false;
    }
    return true;
}

static bool wants_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int command_line_parse(command_line *line, int argc, char **argv) {
    /* Before the environment is read, so that the help shows defaults and never a secret. */
    if (argc > 1 && wants_help(argv[1])) {
        print_help(line);
        return EXIT_DONE;
    }
    bool good = true;
    for (size_t i = 0; i < line->group_count; i++) {
        const flag_group *group = &line->groups[i];
        for (const flag *which = group->flags; group->from_environment && which->name; which++) {
            good &= flag_from_environment(group, which);
        }
    }
    line->arguments = argv + 1;
    line->argument_count = 0;
    bool flags_over = false;
    for (int at = 1; at < argc; at++) {
        bool verbatim = line->verbatim_after > 0 && line->argument_count >= line->verbatim_after;
        if (!flags_over && strcmp(argv[at], "--") == 0) {
            flags_over = true;
        } else if (flags_over || verbatim || argv[at][0] != '-' || argv[at][1] == '\0' ||
                   (line->takes_negatives && isdigit((unsigned char)argv[at][1]))) {
            flags_over |= verbatim;
            line->arguments[line->argument_count++] = argv[at];
        } else if (wants_help(argv[at])) {
            printf("Usage: %s\n\nPut --help first to list the options.\n", line->usage);
            return EXIT_DONE;
        } else {
            good &= flag_read(line, argc, argv, &at);
        }
    }
    line->arguments[line->argument_count] = NULL;
    return good && count_arguments(line) ? -1 : EXIT_USAGE;
}

void command_line_clear(command_line *line) {
    for (size_t i = 0; i < line->group_count; i++) {
        for (const flag *which = line->groups[i].flags; which->name != NULL; which++) {
            if (which->type == FLAG_LIST) {
                cubby_value_clear(flag_slot(&line->groups[i], which));
            }
        }
    }
}
