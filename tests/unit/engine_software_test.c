/* A box is useful at once, with no network. */
#include "tests/unit/support/engine_fixture.h"

#include <setjmp.h>

#include <cmocka.h>

static void the_usual_things_are_there(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box,
                   "python - <<'END'\n"
                   "import getpass, multiprocessing, socket, ssl\n"
                   "multiprocessing.Lock()\n"
                   "roots = ssl.create_default_context().cert_store_stats()['x509_ca']\n"
                   "print(roots > 50, getpass.getuser(), socket.gethostbyname('localhost'), '中')\n"
                   "END\n"
                   "TZ=Asia/Shanghai date +%z; echo a b | awk '{print $2}';"
                   "git init -q -b main && git commit -q --allow-empty -m first && echo committed",
                   "True box 127.0.0.1 中\n+0800\nb\ncommitted\n");
}

static void what_pip_installs_stays(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(
        box,
        "cd /tmp; mkdir greet-1.dist-info; echo 'def main(): print(\"hello\")' > greet.py\n"
        "printf 'Metadata-Version: 2.1\\nName: greet\\nVersion: 1\\n' > "
        "greet-1.dist-info/METADATA\n"
        "printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > greet-1.dist-info/WHEEL\n"
        "printf '[console_scripts]\\ngreet = greet:main\\n' > greet-1.dist-info/entry_points.txt\n"
        "touch greet-1.dist-info/RECORD\n"
        "python3 -m zipfile -c greet-1-py3-none-any.whl greet.py greet-1.dist-info\n"
        "pip install -q --no-index ./greet-1-py3-none-any.whl",
        "");
    assert_int_equal(box_stop(box, cubby_wait_for(60000), NULL), 0);
    fixture_expect(box, "greet", "hello\n");
}

/* A missing glyph is a warning, and is drawn as the same box whatever the character.
 * So is a font cache that takes over 5 s to build, and that one is left out. */
static void a_spreadsheet_becomes_a_chart_with_chinese_labels(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box,
                   "python3 - 2>&1 <<'END'\n"
                   "import logging\n"
                   "logging.getLogger('matplotlib.font_manager').addFilter(\n"
                   "    lambda record: 'building the font cache' not in record.getMessage())\n"
                   "import matplotlib.pyplot as plt, pandas\n"
                   "sales = {'月份': ['一月', '二月', '三月'], '销售额': [12, -5, 30]}\n"
                   "pandas.DataFrame(sales).to_excel('销售.xlsx', index=False)\n"
                   "chart = pandas.read_excel('销售.xlsx').plot.bar(x='月份', rot=0)\n"
                   "def drawn(title):\n"
                   "    chart.set_title(title)\n"
                   "    plt.savefig('chart.png')\n"
                   "    return open('chart.png', 'rb').read()\n"
                   "print(drawn('年度总结') != drawn('季度报告'))\n"
                   "END",
                   "True\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_usual_things_are_there),
        cmocka_unit_test(what_pip_installs_stays),
        cmocka_unit_test(a_spreadsheet_becomes_a_chart_with_chinese_labels),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}
