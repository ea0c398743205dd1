/* Markdown as plain text, HTML and spans, and its splitting. */
#include "tests/unit/support/markup_rules.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

typedef struct example {
    const char *markdown, *expected; /* NULL expects it as it was written. */
    size_t max;
} example;

static void describe_spans(cubby_buffer *out, const cubby_value *spans) {
    for (size_t i = 0; i < cubby_count(spans); i++) {
        const cubby_value *span = cubby_at(spans, i);
        const char *detail = cubby_get_string(span, "url", cubby_get_string(span, "language", ""));
        cubby_buffer_printf(out, "{%s %d+%d%s%s}", cubby_get_string(span, "kind", ""),
                            (int)cubby_get_int(span, "offset", 0),
                            (int)cubby_get_int(span, "length", 0), detail[0] ? " " : "", detail);
    }
}

/* A piece is its HTML, or its text and its spans. Pieces are joined by "¦". */
static void check(markup_style style, const example *examples, size_t count) {
    size_t wrong = 0;
    for (const example *one = examples; one < examples + count; one++) {
        CUBBY_AUTO_VALUE cubby_value *pieces =
            markup_split(cubby_text_of(one->markdown), (markup_limits){style, one->max}, 100);
        CUBBY_AUTO_BUFFER cubby_buffer got = cubby_buffer_init(1 << 16);
        for (size_t i = 0; i < cubby_count(pieces); i++) {
            const cubby_value *piece = cubby_at(pieces, i);
            cubby_buffer_printf(
                &got, "%s%s", i ? "¦" : "",
                cubby_get_string(piece, "markup", cubby_get_string(piece, "text", "")));
            describe_spans(&got, cubby_get(piece, "markup"));
        }
        if (!cubby_text_equals(cubby_buffer_text(&got), one->expected ?: one->markdown)) {
            print_error("%s\n  gives\n%s\n\n", one->markdown, cubby_buffer_text(&got).data);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}
#define CHECK(style, examples) check(style, examples, CUBBY_COUNT(examples))

static void what_only_looks_like_markup_stays(void **state) {
    (void)state;
    static const example examples[] = {
        {"Edit a_b_c.py, __init__.py, __main__ and _config_.yml in /a/_b_/c."},
        {"2*3*4 and a*b*c, (a+b)*(c+d)*e, 2**3 + 4**5, x * y * z"},
        {"src/*.c, lib/*.h, **/*.py and **/*.md, *.txt or *.*, .*foo.* here"},
        {"SELECT COUNT(*), MAX(*) and f(*args, **kwargs)"},
        {"~5 to ~10, 3~5天，7~9天, ~/a and ~/b"},
        {"C:\\Users\\.git and \\\\server\\share, \\(x\\) and \\[y\\] \\\nnext"},
        {"Write to <a@b.c>, <b>not bold</b> <script>x</script> <!-- seen -->"},
        {"<div>\nblock\n</div>"},
        {"**unbalanced `and [more"},
        {"See [this][1] and[^2].\n\n[1]: https://example.org/a\n[^2]: note"},
        {">= 5 is fine\n>>> print(1)"},
        {"one\ntwo\n  indented\n\nthree"},
        {"AT&T &unknown; https://example.org/a_b_/*c*?d=1&e=2"},
        {"#hashtag"},
        {"#"},
        {"| a |\n|---|\n| b | surplus |"},
    };
    CHECK(MARKUP_PLAIN, examples);
    CHECK(MARKUP_HTML, examples);
    CHECK(MARKUP_SPANS, examples);
}

static void plain_text_reads_well(void **state) {
    (void)state;
    static const example examples[] = {
        {"# Title\nSome **bold**, _italic_ and `co*de`.", "Title\n\nSome bold, italic and co*de."},
        {"- a\n  - b\n    more\n- c\n\nend", "• a\n    • b\n        more\n• c\n\nend"},
        {"1. a\n1. b\n1. c", "1. a\n2. b\n3. c"},
        {"2019. a\n2024. b 7. c\n9) d", "2019. a\n2024. b 7. c\n\n9. d"},
        {"1. a\n   1. b\n   2. c\n5. d", "1. a\n    1. b\n    2. c\n5. d"},
        {"1. Run:\n   ```sh\n   ls\n     -l\n   ```\n   then\n2. b",
         "1. Run:\nls\n  -l\n    then\n2. b"},
        {"Here:\na|b\n:-:|--:\n-|-\n```\n|c|\n|-|\n```", "Here:\n\na | b\n- | -\n\n|c|\n|-|"},
        {"- [x] done", "• [x] done"},
        {"> a\n> b\n>\n> > c", "> a\n> b\n>\n> > c"},
        {"a\r\n\r\n---\r\nb\r\nc", "a\n\n———\n\nb\nc"},
        {"|a|b|\n|-|-|\n|1||\n||2|", "a | b\n1 | \n | 2"},
        {"[a](https://b.org \"c\") ![d](e.png) <https://f.org> [](https://g.org)",
         "a (https://b.org) (c) d (e.png) https://f.org https://g.org"},
        {"```some words\ncode\n```\n```alone", "some words\n\ncode\n\nalone"},
        {"\\*a\\* &lt;b&gt;", "*a* <b>"},
        {"a\xff", "a\ufffd"},
        {" \n\t", ""},
    };
    CHECK(MARKUP_PLAIN, examples);
}

static void html_has_only_safe_tags_and_links(void **state) {
    (void)state;
    static const example examples[] = {
        {"## <i>\n**a** ***b*** ~~c~~\n`<&>`",
         "<h2>&lt;i&gt;</h2><p><strong>a</strong> <em><strong>b</strong></em> <del>c</del><br>"
         "<code>&lt;&amp;&gt;</code></p>"},
        {"**注意：**这是**“重点”**内容",
         "<p><strong>注意：</strong>这是<strong>“重点”</strong>内容</p>"},
        {"**A**pple, **/help**, **2*3** and **a *b***",
         "<p><strong>A</strong>pple, <strong>/help</strong>, <strong>2*3</strong> and "
         "<strong>a <em>b</em></strong></p>"},
        {"* a\n  * b\n\n***\n3. c\n4. d\n9. e",
         "<ul><li>a<ul><li>b</li></ul></li></ul><hr><ol start=\"3\"><li>c</li><li>d</li></ol>"
         "<ol start=\"9\"><li>e</li></ol>"},
        {"> a\n\n```c\n*p < __q__;\n```",
         "<blockquote><p>a</p></blockquote><pre><code class=\"language-c\">*p &lt; "
         "__q__;</code></pre>"},
        {"```\"><b>\nx\n```", "&quot;&gt;&lt;b&gt;<pre><code>x</code></pre>"},
        {"|a|b|\n|-|-|\n||2|",
         "<table><tr><th>a</th><th>b</th></tr><tr><td></td><td>2</td></tr></table>"},
        {"![a](https://b.org/_c_.png?d=\"&e)",
         "<p><a href=\"https://b.org/_c_.png?d=&quot;&amp;e\">a</a></p>"},
        {"[a](javascript:b) [c](matrix:u/d:e.org)", "a (javascript:b) c (matrix:u/d:e.org)"},
        {"[a](https://Matrix.To/#/@b:c.org)", "a (https://Matrix.To/#/@b:c.org)"},
        {"[a](https://b.org@matrix%2eto/#/@b:c)", "a (https://b.org@matrix%2eto/#/@b:c)"},
    };
    CHECK(MARKUP_HTML, examples);
}

static void spans_count_in_utf16_and_mention_nobody(void **state) {
    (void)state;
    static const example examples[] = {
        {"😀 **报 *a***", "😀 报 a{bold 3+3}{italic 5+1}"},
        {"# **a**\n> b\n> > c", "a\n\nb\n\n> c{bold 0+1}{quote 3+6}"},
        {"```py\nx\n```\n[`a`](https://b.org)",
         "x\n\na{code_block 0+1 py}{link 3+1 https://b.org}"},
        {"[a](tg://user?id=1) [b](http://localhost/)", "a (tg://user?id=1) b (http://localhost/)"},
        {"@admin a@b.c https://d.org/@e", "@admin a@b.c https://d.org/@e{code 0+6}"},
        {"**@**admin", "@admin{bold 0+1}{code 0+1}"},
        {"|名字|n|\n|-|-|\n|a|**22**|", "名字 | n\na    | 22{code_block 0+16}"},
        {"|a|b|\n|-|-|\n|[c](https://d.org)|e|", "a | b\nc | e{link 6+1 https://d.org}"},
    };
    CHECK(MARKUP_SPANS, examples);

    CUBBY_AUTO_VALUE cubby_value *pieces =
        markup_split(cubby_text_of("[a](https://b.org) @c"), (markup_limits){MARKUP_SPANS}, 1);
    CUBBY_AUTO_VALUE cubby_value *flat = markup_flatten(cubby_get_text(cubby_at(pieces, 0), "text"),
                                                        cubby_get(cubby_at(pieces, 0), "markup"));
    assert_string_equal(cubby_as_text(flat).data, "a @\u2060c\nhttps://b.org");
}

static void cuts_fall_between_blocks_lines_words_and_graphemes(void **state) {
    (void)state;
    static const example plain[] = {
        {"fits", NULL, 4},
        {"one two three", "one two¦three", 8},
        {"first\na b c", "first¦a b c", 9},
        {"a bcdefghij", "a bcdefg¦hij", 8},
        {"报告书好。下一句话", "报告书好。¦下一句话", 7},
        {"😀😀😀", "😀😀¦😀", 5},
        {"👨‍👩‍👧👨‍👩‍👧", "👨‍👩‍👧¦👨‍👩‍👧", 14},
        {"🇫🇷🇩🇪🇯🇵", "🇫🇷¦🇩🇪¦🇯🇵", 6},
        {"👨‍👩", "👨‍¦👩", 4},
        {"a first one\n\n# Head\n\nits text", "a first one¦Head\n\nits text", 22},
        {"the intro\n\n```\na\nb\n\nc\nd\n```", "the intro¦a\nb\n\nc\nd", 16},
    };
    CHECK(MARKUP_PLAIN, plain);
    static const example html[] = {
        {"```c\nfirst\n  second\n```",
         "<pre><code class=\"language-c\">first</code></pre>¦"
         "<pre><code class=\"language-c\">  second</code></pre>",
         9},
        {"1. **one two**\n2. b",
         "<ol><li><strong>one</strong></li></ol>¦<ol><li><strong>two</strong></li><li>b</li></ol>",
         8},
        {"1. one\n2. two", "<ol><li>one</li></ol>¦<ol start=\"2\"><li>two</li></ol>", 8},
    };
    CHECK(MARKUP_HTML, html);
    static const example spans[] = {{"a **bc de**", "a bc{bold 2+2}¦de{bold 0+2}", 5}};
    CHECK(MARKUP_SPANS, spans);
}

static void a_preview_is_the_first_piece_and_fits_with_its_ending(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *piece = markup_preview(cubby_text_of("*one* two three four"),
                                                         (markup_limits){MARKUP_HTML, 16}, " …");
    assert_string_equal(cubby_get_text(piece, "text").data, "one two …");
    assert_string_equal(cubby_get_text(piece, "markup").data, "<p><em>one</em> two …</p>");
    assert_null(markup_preview(cubby_text_of("\n"), (markup_limits){MARKUP_HTML, 16}, " …"));
}

static uint32_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33);
}

/* Numbered words among scraps of Markdown. */
static size_t write_random(cubby_buffer *out, uint64_t *seed) {
    static const char *const scraps[] = {" ",
                                         " ",
                                         "\n",
                                         "\n\n",
                                         "**",
                                         "*",
                                         "_",
                                         "`",
                                         "~~",
                                         "\n- ",
                                         "\n  - ",
                                         "\n1. ",
                                         "\n> ",
                                         "\n# ",
                                         "\n```\n",
                                         "\n```",
                                         "[",
                                         "](",
                                         ")",
                                         "![",
                                         "]: ",
                                         " \"",
                                         "|",
                                         "\n|-|-|\n",
                                         "<",
                                         ">",
                                         "&",
                                         "\\",
                                         "报告。",
                                         "😀",
                                         "👨‍👩‍👧",
                                         "@",
                                         "\n    ",
                                         "\r\n",
                                         "\n---\n",
                                         "\t",
                                         "](https://a.org/"};
    size_t words = 0;
    for (uint32_t left = next_random(seed) % 120; left > 0; left--) {
        if (next_random(seed) % 3 == 0) {
            cubby_buffer_printf(out, "w%zux", words++);
        }
        cubby_buffer_append_string(out, scraps[next_random(seed) % CUBBY_COUNT(scraps)]);
    }
    return words;
}

static bool follows_fence(cubby_text text, const char *word) {
    const char *at = strstr(text.data, word);
    while (at > text.data && at[-1] != '\n' && at[-1] != '`' && at[-1] != '~') {
        at--;
    }
    cubby_text before = {text.data, (size_t)(at - text.data)};
    return cubby_text_ends_with(before, "```") || cubby_text_ends_with(before, "~~~");
}

/* A word may be in the markup, as an address or a code block's language. Plain text has no place
 * for a language. */
static void random_markdown_keeps_every_word_and_rule(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 16; round < 3000; round++) {
        CUBBY_AUTO_BUFFER cubby_buffer source = cubby_buffer_init(1 << 16);
        size_t words = write_random(&source, &seed);
        cubby_text text = cubby_buffer_text(&source);
        markup_style style = (markup_style)(round % 4);
        markup_limits limits = {style, 8 + next_random(&seed) % 300, style == MARKUP_HTML, 6};
        const char *broken = markup_broken_rule(text, limits);
        CUBBY_AUTO_VALUE cubby_value *whole = markup_split(text, (markup_limits){style}, 1);
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(whole);
        for (size_t i = 0; i < words && !broken; i++) {
            char word[32];
            snprintf(word, sizeof word, "w%zux", i);
            broken = strstr(cubby_as_text(json).data, word) ||
                             (style == MARKUP_PLAIN && follows_fence(text, word))
                         ? NULL
                         : "every word arrives";
        }
        if (broken) {
            fail_msg("%s, not in round %d of\n%s\n%s", broken, (int)round, text.data,
                     cubby_as_text(json).data);
        }
    }
}

static void hostile_markdown_arrives_within_each_platforms_limits(void **state) {
    (void)state;
    static const char *const units[] = {
        "😀",    "> ", "- ",  "**a** ", "*a **a ", "[", "[a](",   "[a](<", "![[]()", "`a``", "\"",
        "\x01", "|a", "@a ", "a\n",    "1. a\n",  " ", "\u0301", "~~a ",  "&#",     "]("};
    static const markup_limits limits[] = {{MARKUP_HTML, 60000, true},
                                           {MARKUP_SPANS, 4096, false, 99}};
    for (size_t i = 0; i < CUBBY_COUNT(units) * CUBBY_COUNT(limits); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer source = cubby_buffer_init(1 << 20);
        while (source.size < 30000) {
            cubby_buffer_append_string(&source, units[i / 2]);
        }
        cubby_buffer_append_string(&source, "end");
        const char *broken = markup_broken_rule(cubby_buffer_text(&source), limits[i % 2]);
        if (broken) {
            fail_msg("%s, not for %s", broken, units[i / 2]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_only_looks_like_markup_stays),
        cmocka_unit_test(plain_text_reads_well),
        cmocka_unit_test(html_has_only_safe_tags_and_links),
        cmocka_unit_test(spans_count_in_utf16_and_mention_nobody),
        cmocka_unit_test(cuts_fall_between_blocks_lines_words_and_graphemes),
        cmocka_unit_test(a_preview_is_the_first_piece_and_fits_with_its_ending),
        cmocka_unit_test(random_markdown_keeps_every_word_and_rule),
        cmocka_unit_test(hostile_markdown_arrives_within_each_platforms_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
