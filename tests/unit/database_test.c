/* The SQLite wrapper: formats, values, transactions, and which writes are synced. */
#include "system/database.h"
#include "tests/unit/support/expect.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static const char *const steps[] = {
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value)",
    "ALTER TABLE notes ADD seen INT DEFAULT 7",
    "no SQL",
};

static char folder[64], path[96];
static database *notes;
static cubby_error error;
static int syncs;

/* SQLite calls this in place of the C library's. */
__attribute__((visibility("default"))) int fdatasync(int fd) { /* NOLINT: glibc's names differ. */
    syncs += fd >= 0;
    return 0;
}

static int reopen(size_t format) {
    database_clear(&notes);
    return database_open_file(path, &(database_options){.steps = steps, .step_count = format},
                              &notes, &error);
}

static int set_up(void **state) {
    (void)state;
    strcpy(folder, "/tmp/cubby-database-XXXXXX");
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/notes.db", folder);
    return reopen(1);
}

static int tear_down(void **state) {
    (void)state;
    database_clear(&notes);
    static const char *const endings[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < CUBBY_COUNT(endings); i++) {
        snprintf(path, sizeof path, "%s/notes.db%s", folder, endings[i]);
        unlink(path);
    }
    return rmdir(folder);
}

static int add(const char *key) {
    return database_run_take(notes, "INSERT INTO notes (key) VALUES (?)",
                             CUBBY_ARRAY_OF(cubby_string(key)), NULL, &error);
}

static void expect_answer(const char *sql, const char *answer) {
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    assert_int_equal(database_run_take(notes, sql, NULL, &rows, &error), 0);
    assert_string_equal(cubby_as_text(cubby_at(cubby_at(rows, 0), 0)).data, answer);
}

static void expect_keys(const char *keys) {
    expect_answer("SELECT group_concat(key, '') FROM notes", keys);
}

static void a_migration_happens_whole_or_not_at_all(void **state) {
    (void)state;
    assert_int_equal(add("a"), 0);
    assert_int_equal(reopen(3), CUBBY_SYSTEM);
    assert_int_equal(reopen(1), 0);
    assert_int_equal(reopen(2), 0);
    expect_answer("SELECT key || seen FROM notes", "a7");
    assert_int_equal(reopen(1), CUBBY_INVALID);
    expect_text_holds(error.message, "notes.db has format 2, and this Cubby reads up to 1");
}

static void values_come_back_as_they_went(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *values =
        CUBBY_ARRAY_OF(cubby_null(), cubby_int(INT64_MIN), cubby_string(""), cubby_bytes("", 0),
                       cubby_string_text((cubby_text){"a\0\xff", 3}), cubby_bytes("\0\1", 2));
    for (size_t i = 0; i < cubby_count(values); i++) {
        CUBBY_AUTO_VALUE cubby_value *rows = NULL;
        cubby_value *given = CUBBY_OBJECT_OF({"value", cubby_value_ref(cubby_at(values, i))});
        assert_int_equal(
            database_run_take(notes, "REPLACE INTO notes VALUES ('a', :value) RETURNING value",
                              given, &rows, &error),
            0);
        assert_true(cubby_value_equals(cubby_get(cubby_at(rows, 0), "value"), cubby_at(values, i)));
    }
    assert_int_equal(add("a"), CUBBY_EXISTS);
}

static void more_statements_than_are_kept_all_run(void **state) {
    (void)state;
    for (int i = 0; i < 300; i++) {
        char sql[32], answer[8];
        snprintf(answer, sizeof answer, "%d", i % 100);
        snprintf(sql, sizeof sql, "SELECT '%s'", answer);
        expect_answer(sql, answer);
    }
}

static int add_within(database_sync sync, const char *key, bool commit) {
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(notes, sync, &transaction, &error));
    CUBBY_TRY(add(key));
    return commit ? database_commit(&transaction, &error) : 0;
}

static void only_what_every_level_commits_is_kept(void **state) {
    (void)state;
    for (int commit = 0; commit < 2; commit++) {
        expect_keys("");
        AUTO_TRANSACTION database *transaction = NULL;
        assert_int_equal(database_begin(notes, DATABASE_SYNCED, &transaction, &error), 0);
        assert_int_equal(add_within(DATABASE_SYNCED, "a", true), 0);
        assert_int_equal(add_within(DATABASE_SYNCED, "b", false), 0);
        assert_int_equal(add("c"), 0);
        assert_int_equal(commit ? database_commit(&transaction, &error) : 0, 0);
    }
    assert_int_equal(reopen(1), 0);
    expect_keys("ac");
}

static void nothing_is_stored_alone_after_a_full_disk_undid_its_transaction(void **state) {
    (void)state;
    assert_int_equal(database_run_take(notes, "PRAGMA max_page_count = 9", NULL, NULL, &error), 0);
    AUTO_TRANSACTION database *transaction = NULL;
    assert_int_equal(database_begin(notes, DATABASE_SYNCED, &transaction, &error), 0);
    assert_int_equal(add("a"), 0);
    const char *large = "INSERT INTO notes VALUES ('b', zeroblob(100000))";
    assert_int_equal(database_run_take(notes, large, NULL, NULL, &error), CUBBY_LIMIT);
    expect_text_holds(error.message, "check the disk's free space");
    assert_int_equal(add("c"), CUBBY_SYSTEM);
    assert_int_equal(database_commit(&transaction, &error), CUBBY_SYSTEM);
    assert_int_equal(add("d"), 0);
    expect_keys("d");
}

static void a_write_is_synced_unless_its_caller_says_otherwise(void **state) {
    (void)state;
    assert_int_equal(add("a"), 0);
    syncs = 0;
    assert_int_equal(add_within(DATABASE_UNSYNCED, "b", true), 0);
    assert_int_equal(syncs, 0);
    assert_int_equal(add("c"), 0);
    assert_int_equal(syncs, 1);
    assert_int_equal(database_run_unsynced_take(notes, "DELETE FROM notes", NULL, NULL, &error), 0);
    assert_int_equal(syncs, 1);
    assert_int_equal(add_within(DATABASE_SYNCED, "d", true), 0);
    assert_int_equal(syncs, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_migration_happens_whole_or_not_at_all),
        TEST(values_come_back_as_they_went),
        TEST(more_statements_than_are_kept_all_run),
        TEST(only_what_every_level_commits_is_kept),
        TEST(nothing_is_stored_alone_after_a_full_disk_undid_its_transaction),
        TEST(a_write_is_synced_unless_its_caller_says_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
