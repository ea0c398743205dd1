/* One pass over the text, which waits wherever the next bytes could change a decision. */
#include <cubby/reasoning.h>

#include <string.h>

#define NO_KIND (-1)
#define FENCE "```"
#define TILDE_FENCE "~~~"
#define CODE_INDENT 4

static const struct {
    const char *open, *close;
    bool is_common; /* Answers use it as markup too, so it counts only at the very start. */
} kinds[] = {
    {"<think>", "</think>"},
    {"<thinking>", "</thinking>", true},
    {"<thought>", "</thought>", true},
    {"<reasoning>", "</reasoning>", true},
    {"<seed:think>", "</seed:think>"},
    {"<mm:think>", "</mm:think>"},
    {"[THINK]", "[/THINK]"},
    {"◁think▷", "◁/think▷"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<|begin_of_thought|>", "<|end_of_thought|>"},
    {"<|channel>thought", "<channel|>"},
    {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"},
    {"CRETIRE_REASONING_BEGINk", "CRETIRE_REASONING_ENDk"}, /* LangBot removes these too. */
};

cubby_reasoning_filter cubby_reasoning_filter_init(size_t max_bytes) {
    return (cubby_reasoning_filter){.answer = cubby_buffer_init(max_bytes),
                                    .text = cubby_buffer_init(max_bytes),
                                    .open_kind = NO_KIND};
}

void cubby_reasoning_filter_clear(cubby_reasoning_filter *filter) {
    cubby_buffer_clear(&filter->answer);
    cubby_buffer_clear(&filter->text);
}

static cubby_text rest_of(const cubby_reasoning_filter *filter) {
    return (cubby_text){filter->text.data + filter->at, filter->text.size - filter->at};
}

static bool is_one_of(char byte, const char *set) {
    return byte != '\0' && strchr(set, byte);
}

/* Whether `rest` could still become a mark and the byte after it. */
static bool is_undecided(cubby_text rest) {
    bool undecided = strncmp(FENCE, rest.data, rest.size) == 0 ||
                     strncmp(TILDE_FENCE, rest.data, rest.size) == 0;
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        undecided |= strncmp(kinds[i].open, rest.data, rest.size) == 0 ||
                     strncmp(kinds[i].close, rest.data, rest.size) == 0;
    }
    return undecided;
}

static bool is_quoted(const cubby_reasoning_filter *filter, const char *mark) {
    const char *at = rest_of(filter).data;
    char next = at[strlen(mark)];
    return (filter->in_quotes && next == '"') ||
           (filter->at > 0 && is_one_of(at[-1], "`'\"*(") && is_one_of(next, "`'\"*)"));
}

/* Whether the mark here stands where a model puts one, and not where a word would. */
static bool stands_apart(const cubby_reasoning_filter *filter, const char *mark) {
    static const char *const ends[] = {"\n", ".", "!", "?", "。", "！", "？", "”", "」", "）", "…"};
    cubby_text before = {filter->text.data, filter->at};
    while (cubby_text_ends_with(before, " ")) {
        before.size--;
    }
    if (filter->at - before.size >= CODE_INDENT && cubby_text_ends_with(before, "\n")) {
        return false;
    }
    bool glued = before.size == filter->at;
    bool apart =
        before.size == 0 || (glued && ((unsigned char)before.data[before.size - 1] < 0x80 ||
                                       rest_of(filter).data[strlen(mark)] == '\n'));
    for (size_t i = 0; i < CUBBY_COUNT(ends); i++) {
        apart |= cubby_text_ends_with(before, ends[i]);
    }
    return apart && !is_quoted(filter, mark);
}

static bool has_answer(const cubby_reasoning_filter *filter) {
    return cubby_text_trim(cubby_buffer_text(&filter->answer)).size > 0;
}

static void close_block(cubby_reasoning_filter *filter, size_t end) {
    if (!has_answer(filter)) {
        cubby_buffer_truncate(&filter->answer, 0);
        filter->settled = true;
    }
    filter->at = end;
    filter->open_kind = NO_KIND;
    filter->after_block = true;
}

/* All that came before was reasoning. */
static void close_unopened(cubby_reasoning_filter *filter, size_t end) {
    cubby_buffer_truncate(&filter->answer, 0);
    filter->fenced = filter->in_code = filter->in_quotes = false;
    filter->end_in_code = 0;
    close_block(filter, end);
}

static void step_inside(cubby_reasoning_filter *filter) {
    const char *close = kinds[filter->open_kind].close;
    if (cubby_text_starts_with(rest_of(filter), close)) {
        if (stands_apart(filter, close)) {
            close_block(filter, filter->at + strlen(close));
            return;
        }
        if (filter->weak_end == 0 && !is_quoted(filter, close)) {
            filter->weak_end = filter->at + strlen(close);
        }
    }
    filter->at++;
}

/* Acts on a mark of one kind, if one is here and is meant as one. */
static bool take_mark(cubby_reasoning_filter *filter, int kind) {
    const char *open = kinds[kind].open, *close = kinds[kind].close;
    cubby_text rest = rest_of(filter);
    unsigned bit = 1U << kind;
    bool prose = !filter->fenced && !filter->in_code;
    if (cubby_text_starts_with(rest, open)) {
        if (prose && !(filter->unclosed & bit) && stands_apart(filter, open) &&
            ((rest.data[strlen(open)] != ' ' && !kinds[kind].is_common) || !has_answer(filter))) {
            filter->open_kind = kind;
            filter->opened_at = filter->at;
            filter->weak_end = 0;
            filter->at += strlen(open);
            return true;
        }
        filter->mentioned |= prose && !is_quoted(filter, open) ? bit : 0;
    } else if (cubby_text_starts_with(rest, close)) {
        bool paired = filter->mentioned & bit;
        filter->mentioned &= ~bit;
        if (paired || kinds[kind].is_common || (filter->settled && has_answer(filter)) ||
            !stands_apart(filter, close)) {
            return false;
        }
        if (prose) {
            close_unopened(filter, filter->at + strlen(close));
        } else if (filter->end_in_code == 0) {
            filter->end_in_code = filter->at + strlen(close);
        }
        return prose;
    }
    return false;
}

static void keep_byte(cubby_reasoning_filter *filter) {
    cubby_text rest = rest_of(filter);
    bool starts_line = filter->at == 0 || rest.data[-1] == '\n';
    bool is_fence = cubby_text_starts_with(rest, FENCE) ||
                    (starts_line && cubby_text_starts_with(rest, TILDE_FENCE));
    size_t size = is_fence ? strlen(FENCE) : 1;
    if (filter->fenced ? is_fence : filter->in_code && *rest.data == '`') {
        filter->end_in_code = 0;
    }
    filter->fenced ^= is_fence;
    filter->in_quotes = *rest.data != '\n' && filter->in_quotes ^ (*rest.data == '"');
    filter->in_code = *rest.data != '\n' && filter->in_code ^ (size == 1 && *rest.data == '`');
    filter->mentioned = *rest.data == '\n' ? 0 : filter->mentioned;

    /* The white space after a block goes with it, unless it is all that parts two words. */
    filter->after_block &= is_one_of(*rest.data, " \t\r\n") &&
                           (filter->answer.size == 0 ||
                            is_one_of(filter->answer.data[filter->answer.size - 1], " \n"));
    cubby_buffer_append(&filter->answer, rest.data, filter->after_block ? 0 : size);
    filter->at += size;
}

static void advance(cubby_reasoning_filter *filter, bool ended) {
    while (filter->at < filter->text.size) {
        bool may_be_mark = is_one_of(*rest_of(filter).data, "<[`~C\xE2");
        if (may_be_mark && !ended && is_undecided(rest_of(filter))) {
            return;
        }
        if (filter->open_kind != NO_KIND) {
            step_inside(filter);
            continue;
        }
        bool taken = false;
        for (int kind = 0; may_be_mark && !taken && kind < (int)CUBBY_COUNT(kinds); kind++) {
            taken = take_mark(filter, kind);
        }
        if (!taken) {
            keep_byte(filter);
        }
    }
}

int cubby_reasoning_filter_add(cubby_reasoning_filter *filter, cubby_text piece) {
    CUBBY_TRY(cubby_buffer_append_text(&filter->text, piece));
    advance(filter, false);
    return filter->answer.failure;
}

void cubby_reasoning_filter_end(cubby_reasoning_filter *filter, bool cut) {
    advance(filter, true);
    /* That code never ended, so it was a stray backtick in the reasoning. */
    if (filter->end_in_code > 0 && filter->open_kind == NO_KIND && !filter->settled && !cut) {
        close_unopened(filter, filter->end_in_code);
    }
    for (advance(filter, true); filter->open_kind != NO_KIND; advance(filter, true)) {
        char first = filter->text.data[filter->opened_at + strlen(kinds[filter->open_kind].open)];
        /* No later mark of this kind stands apart either, and looking again would be quadratic. */
        filter->unclosed |= 1U << filter->open_kind;
        if (filter->weak_end > 0) {
            close_block(filter, filter->weak_end);
        } else if (cut || (first == '\n' && !has_answer(filter))) {
            close_block(filter, filter->text.size);
        } else {
            filter->at = filter->opened_at;
            filter->open_kind = NO_KIND;
        }
    }
    filter->settled = true;
}
