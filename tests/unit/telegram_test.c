/* Reading Telegram's updates, and its tokens. */
#include "tools/bot/platforms/telegram/telegram.h"

#include "tests/unit/support/literal.h"
#include "tools/bot/platforms/telegram/update.h"

static const telegram_bot bot = {7, "Our_Bot"};

#define PRIVATE "'chat':{'id':5,'type':'private'},"
#define STAND_IN "'from':{'id':1087968824,'is_bot':true,'first_name':'Group'},"
#define ENTITY(type, offset, length) "{'type':'" type "','offset':" #offset ",'length':" #length "}"
#define EARLIER "'reply_to_message':{'message_id':3,'chat':{'id':-100},"

typedef struct row {
    const char *given;  /* Members of a person's message in a group. */
    const char *wanted; /* Some members of what is read, or NULL if it is passed over. */
} row;

static void expect_read(const cubby_value *update, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *read = telegram_read_update(&bot, update);
    CUBBY_AUTO_VALUE cubby_value *wanted = literal(expected ?: "null");
    cubby_value *got = expected ? cubby_object() : cubby_value_ref(read);
    for (size_t i = 0; i < cubby_count(wanted); i++) {
        const char *key = cubby_key_at(wanted, i).data;
        cubby_object_set_take(got, key, cubby_value_ref(cubby_get(read, key)));
    }
    expect_json_take(got, expected ?: "null");
}

static void expect_rows(const row *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_string_printf(
            "{'message':{'message_id':9,'from':{'id':5,'first_name':'Team','last_name':'Member'},"
            "'chat':{'id':-100,'type':'supergroup'},%s}}",
            rows[i].given);
        CUBBY_AUTO_VALUE cubby_value *update = literal(cubby_as_text(json).data);
        expect_read(update, rows[i].wanted);
    }
}

static void entities_say_whom_a_message_is_for(void **state) {
    (void)state;
    static const row rows[] = {
        {"'text':'hi'", "{'id':'7:-100:9','chat':'-100','group':true,'sender':'5',"
                        "'sender_name':'Team Member','text':'hi','addressed':false,'pieces':null}"},
        {"'text':'hi','date':1700000000,'forward_date':5", "{'sent_at_ms':1700000000000}"},
        {PRIVATE "'text':'hi'", "{'chat':'5','group':false}"},
        {"'text':'@our_bot, hi','entities':[" ENTITY("mention", 0, 8) "]",
         "{'text':'hi','addressed':true,'pieces':null}"},
        {"'text':'😀表 @OUR_BOT hi','entities':[" ENTITY("mention", 4, 8) "]",
         "{'text':'😀表 hi','addressed':true}"},
        {"'text':'@our_bot hi','entities':[" ENTITY("code", 0, 8) "]",
         "{'text':'@our_bot hi','addressed':false}"},
        {"'text':'ask @our_bot2 now','entities':[" ENTITY("mention", 4, 9) "]",
         "{'text':'ask @our_bot2 now','addressed':false,"
         "'pieces':['ask ',{'mention':'our_bot2','name':'our_bot2'},' now']}"},
        {"'text':'Bot ask Lead','entities':[{'type':'text_mention','offset':0,'length':3,'user':"
         "{'id':7}},{'type':'text_mention','offset':8,'length':4,'user':{'id':6}}]",
         "{'text':'ask Lead','addressed':true,'pieces':['ask ',{'mention':'6','name':'Lead'}]}"},
        {"'voice':{},'caption':'hi @our_bot','caption_entities':[" ENTITY("mention", 3, 8) "]",
         "{'text':'hi','addressed':true}"},
        {"'text':'/new@our_bot a','entities':[" ENTITY("bot_command", 0, 12) "]",
         "{'text':'/new a','addressed':true}"},
        {EARLIER
         "'from':{'id':7}},'text':'/new@other','entities':[" ENTITY("bot_command", 0, 10) "]",
         "{'text':'/new@other','addressed':false}"},
        {"'text':'see this.','entities':[{'type':'bold','offset':0,'length':9},"
         "{'type':'text_link','offset':4,'length':4,'url':'https://example.org/'}]",
         "{'text':'see this (https://example.org/).'}"},
        {"'text':'a😀b','entities':[7," ENTITY("mention", -1, 2) "," ENTITY(
             "mention", 2, 1) "," ENTITY("mention", 9223372036854775807,
                                         9) "," ENTITY("bot_command", 3, 99) "]",
         "{'text':'a😀b','addressed':false}"},
    };
    expect_rows(rows, CUBBY_COUNT(rows));
}

static void senders_are_never_shared(void **state) {
    (void)state;
    static const row rows[] = {
        {STAND_IN "'text':'hi'", NULL},
        {STAND_IN "'sender_chat':{'id':-100,'title':'Team'},'text':'hi'",
         "{'sender':'anonymous:-100:9','sender_name':'Team'}"},
        {STAND_IN "'sender_chat':{'id':-100},'media_group_id':'44','photo':[{}]",
         "{'sender':'anonymous:-100:44','album':'44'}"},
        {STAND_IN "'sender_chat':{'id':-200,'title':'News'},'text':'hi'",
         "{'sender':'channel:-200','sender_name':'News'}"},
        {"'from':{'id':777000},'sender_chat':{'id':-200},'is_automatic_forward':true,"
         "'text':'@our_bot','entities':[" ENTITY("mention", 0, 8) "]",
         "{'sender':'channel:-200','addressed':false}"},
        {"'from':{'id':'5'},'text':'hi'", NULL},
        {"'chat':[],'text':'hi'", NULL},
    };
    expect_rows(rows, CUBBY_COUNT(rows));
}

static void replies_topics_and_forwards(void **state) {
    (void)state;
    static const row rows[] = {
        {EARLIER "'from':{'id':7},'text':'42'},'message_thread_id':3,'text':'why'",
         "{'thread':null,'reply_to':'7:-100:3','addressed':true}"},
        {EARLIER "'from':{'id':7},'forum_topic_created':{}},'message_thread_id':3,"
                 "'is_topic_message':true,'text':'hi'",
         "{'thread':'3','reply_to':null,'quoted':null,'addressed':false}"},
        {EARLIER "'from':{'id':6,'first_name':'Lead'},'caption':'one two','document':"
                 "{'file_id':'f','file_name':'a.csv'}},'quote':{'text':'two'},'text':'why'",
         "{'addressed':false,'quoted':{'text':'two','addressed':false,'sender':'6','sender_name':'"
         "Lead',"
         "'attachments':[{'name':'a.csv','remote':'f'}]}}"},
        {"'forward_origin':{'sender_user_name':'Lead'},'text':'/new@our_bot','entities':[" ENTITY(
             "bot_command", 0, 12) "]",
         "{'text':'[Forwarded from Lead]\\n/new','addressed':false,'sender':'5'}"},
        {"'forward_origin':{'chat':{'title':'News'}},'video':{}", "{'text':''}"},
        {"'external_reply':{'origin':{'chat':{'title':'News'}}},'quote':{'text':'q'},'text':'why'",
         "{'text':'why','reply_to':null,'pieces':[{'quote':'q','name':'News'},'why']}"},
        {"'migrate_to_chat_id':-200", "{'chat':'-100','moved_to':'-200'}"},
        {"'migrate_from_chat_id':-50", "{'chat':'-50','moved_to':'-100'}"},
        {"'migrate_to_chat_id':'x'", NULL},
    };
    expect_rows(rows, CUBBY_COUNT(rows));
}

static void files_are_named_and_the_rest_is_explained(void **state) {
    (void)state;
    static const row rows[] = {
        {"'document':{'file_id':'f','file_name':'销售 1.csv','file_size':3000000000}",
         "{'attachments':[{'name':'销售 1.csv','size':3000000000,'remote':'f'}]}"},
        {"'photo':[{'file_id':'a','width':90},{'file_id':'b','width':1280},"
         "{'file_id':'c','width':320}]",
         "{'attachments':[{'name':'photo_9.jpg','remote':'b'}]}"},
        {"'voice':{'file_id':'f','file_size':-1}",
         "{'attachments':[{'name':'voice_9.ogg','remote':'f','voice':true}]}"},
        {"'audio':{'file_id':'f','file_name':'a.flac'}",
         "{'attachments':[{'name':'a.flac','remote':'f'}]}"},
        {"'video_note':{'file_id':'f'}",
         "{'attachments':[{'name':'video_note_9.mp4','remote':'f'}]}"},
        {"'document':{'file_name':'a','path':'/etc/passwd'}", "{'attachments':[{'name':'a'}]}"},
        {"'sticker':{'file_id':'f'}",
         "{'attachments':null,'addressed':false,"
         "'unreadable':'I cannot read stickers. Please send text, a picture or a file.'}"},
        {"'new_chat_members':[{'id':7}]", NULL},
        {"'pinned_message':{'text':'hi'}", NULL},
        {"'text':7", NULL},
    };
    expect_rows(rows, CUBBY_COUNT(rows));
}

static void a_press_answers_the_question_that_it_names(void **state) {
    (void)state;
    static const row rows[] = {
        {"yes:abc", "{'id':'press:1','answers':'abc','text':'yes','sender':'6','thread':'3'}"},
        {"no:abc", "{'answers':'abc','text':'no'}"},
        {"maybe:abc", NULL},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_string_printf(
            "{'callback_query':{'id':'1','from':{'id':6},'data':'%s','message':{'from':{'id':7},"
            "'chat':{'id':-100},'is_topic_message':true,'message_thread_id':3}}}",
            rows[i].given);
        CUBBY_AUTO_VALUE cubby_value *update = literal(cubby_as_text(json).data);
        expect_read(update, rows[i].wanted);
    }
}

static void the_start_of_an_absurd_update_says_whom_to_tell(void **state) {
    (void)state;
    static const char *const ends[] = {"\"text\":\"never ends, [", "\"a\":[[[[1,[[,",
                                       "\"a\":{\"b\":1,"};
    for (size_t i = 0; i < CUBBY_COUNT(ends); i++) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_string_printf(
            "{\"message\":{\"message_id\":9,\"from\":{\"id\":5},\"chat\":{\"id\":5},%s", ends[i]);
        CUBBY_AUTO_VALUE cubby_value *start = events_read_start(cubby_as_text(json), 2);
        CUBBY_AUTO_VALUE cubby_value *read = telegram_read_absurd(&bot, start);
        assert_string_equal(cubby_get_string(read, "id", ""), "7:5:9");
        assert_string_equal(cubby_get_string(read, "unreadable", ""), INCOMING_ABSURD);
    }
    assert_null(events_read_start(cubby_text_of("]],{\"a\":1,"), 2));
}

static void an_id_names_no_message_of_another_bot_or_group(void **state) {
    (void)state;
    assert_int_equal(telegram_message_number(7, "-100", "7:-100:9"), 9);
    assert_int_equal(telegram_message_number(8, "-100", "7:-100:9"), 0);
    assert_int_equal(telegram_message_number(7, "-10", "7:-100:9"), 0);
    assert_int_equal(telegram_message_number(7, "-100", NULL), 0);
}

static void a_token_cannot_steer_a_url(void **state) {
    (void)state;
    static const char *const wrong[] = {
        "", "SECRET", ":SECRET", "1:", "1:SECRET/../x", "1:SECRET?a", "1：SECRET", "bot1:SECRET",
    };
    void *opened = NULL;
    cubby_error error;
    for (size_t i = 0; i < CUBBY_COUNT(wrong); i++) {
        platform_login login = {"http://127.0.0.1:9", wrong[i]};
        assert_int_equal(telegram_type.open(&login, &opened, &error), CUBBY_INVALID);
        assert_null(strstr(error.message, "SECRET"));
    }
    expect_holds(cubby_text_of(error.message), "Leave out the word \"bot\"");
    platform_login login = {"http://127.0.0.1:9", "123:aB_-9"};
    assert_int_equal(telegram_type.open(&login, &opened, &error), 0);
    telegram_type.close(opened);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entities_say_whom_a_message_is_for),
        cmocka_unit_test(senders_are_never_shared),
        cmocka_unit_test(replies_topics_and_forwards),
        cmocka_unit_test(files_are_named_and_the_rest_is_explained),
        cmocka_unit_test(a_press_answers_the_question_that_it_names),
        cmocka_unit_test(the_start_of_an_absurd_update_says_whom_to_tell),
        cmocka_unit_test(an_id_names_no_message_of_another_bot_or_group),
        cmocka_unit_test(a_token_cannot_steer_a_url),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
