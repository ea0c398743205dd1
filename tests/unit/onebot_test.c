/* Reading NapCat's messages and answers. */
#include "tests/unit/support/literal.h"
#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

/* It needs the headers above. */
#include <cmocka.h>

#define BOT 10001

/* A member that is null in `wanted` must be absent. */
static void assert_members(const cubby_value *read, const char *wanted) {
    CUBBY_AUTO_VALUE cubby_value *members = literal(wanted);
    for (size_t i = 0; i < cubby_count(members); i++) {
        CUBBY_AUTO_VALUE cubby_value *found =
            cubby_value_ref(cubby_get_text_key(read, cubby_key_at(members, i)));
        if (!cubby_value_equals(found, cubby_at(members, i))) {
            fail_msg("%s does not have %s", cubby_as_text(cubby_json_string(read)).data, wanted);
        }
    }
}

static void segments_and_codes_are_read(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"[{'type':'at','data':{'qq':'10001'}},{'type':'text','data':{'text':' /help'}}]",
         "{'text':'/help','addressed':true,'pieces':null,'reply_to':null}"},
        {"[{'type':'text','data':{'text':'[CQ:at,qq=10001] &amp;'}}]",
         "{'text':'[CQ:at,qq=10001] &amp;','addressed':false}"},
        {"[{'type':'at','data':{'qq':10001}}]", "{'text':'','addressed':true}"},
        {"'[CQ:reply,id=-7][CQ:at,qq=10001] ask [CQ:at,qq=8] now'",
         "{'text':'ask @8 now','pieces':['ask ',{'mention':'8'},' now'],'reply_to':'-7'}"},
        {"'[CQ:at,qq=all] hi'", "{'text':'@all hi','addressed':false,'pieces':null}"},
        {"'[CQ:at,qq=100011]'", "{'addressed':false}"},
        {"'&#91;CQ:at&#44;qq=10001&#93; &amp;#91; & 你'",
         "{'text':'[CQ:at,qq=10001] &#91; & 你','addressed':false}"},
        {"'[CQ:file,file=报&#44;表.csv,file_id=/a,file_size=12,url=https://a/?b=1&amp;c=2]'",
         "{'attachments':[{'name':'报,表.csv','size':12,'remote':{'type':'file','message':0,"
         "'file':'报,表.csv','file_id':'/a','url':'https://a/?b=1&c=2'}}]}"},
        {"[{'type':'record','data':{'file':'a.amr','path':'/etc/passwd','file_size':'-1'}}]",
         "{'attachments':[{'name':'a.amr','remote':{'type':'record','message':0,'file':'a.amr'},"
         "'voice':{'name':'voice.mp3','remote':{'type':'mp3','file':'a.amr'}}}]"
         "}"},
        {"[{'type':'onlinefile','data':{'fileName':'a.zip'}}]",
         "{'attachments':[{'name':'a.zip'}]}"},
        {"[{'type':'face','data':{'raw':{'faceText':'/微笑'}}},{'type':'dice'}]",
         "{'text':'[/微笑][dice]'}"},
        {"[{'type':'json','data':{'data':'{\\'prompt\\':\\'News\\',"
         "\\'meta\\':{\\'news\\':{\\'jumpUrl\\':\\'https://a\\'}}}'}}]",
         "{'text':'News https://a'}"},
        {"[{'type':'markdown','data':{'content':'# A'}}]", "{'text':'# A'}"},
        {"[7,null,{'type':5},{'type':'text','data':[]}]", "{'text':'','attachments':[]}"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *message =
            CUBBY_OBJECT_OF({"message", literal(examples[i][0])});
        CUBBY_AUTO_VALUE cubby_value *read = onebot_content_read(message, BOT);
        assert_members(read, examples[i][1]);
    }
}

static void a_message_names_its_chat_and_sender(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"{'message_type':'group','group_id':5,'user_id':5,'message_id':3,'time':4,"
         "'anonymous':null,'sender':{'nickname':'N','card':'C'}}",
         "{'chat':'group-5','group':true,'sender':'5','sender_name':'C','id':'3.4','sent_at_ms':"
         "4000}"},
        {"{'message_type':'private','sub_type':'group','group_id':6,'user_id':'4294967295',"
         "'sender':{'nickname':'N','card':''}}",
         "{'chat':'4294967295','group':false,'sender_name':'N'}"},
        {"{'message_type':'group','group_id':5,'user_id':80000000}"},
        {"{'message_type':'group','group_id':5,'user_id':6,'anonymous':{'id':1}}"},
        {"{'message_type':'group','user_id':6}"},
        {"{'message_type':'private','user_id':'6x'}"},
        {"{'message_type':'guild','user_id':6}"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *event = literal(examples[i][0]);
        CUBBY_AUTO_VALUE cubby_value *read = onebot_message_read(event, BOT);
        assert_int_equal(!read, !examples[i][1]);
        assert_members(read, examples[i][1] ?: "{}");
    }
}

static void an_answer_says_whether_to_try_again(void **state) {
    (void)state;
    static const struct {
        int retcode;
        int code;
        const char *said, *shown;
    } examples[] = {
        {0, 0, "", ""},
        {1, CUBBY_TIMED_OUT, "", "has not said"},
        {1200, CUBBY_TIMED_OUT, "Timeout: NTEvent serviceAndMethod:", "has not said"},
        {1200, CUBBY_UNAVAILABLE, "EventChecker Failed: \n{\"result\": 1006514}", "1006514"},
        {1200, CUBBY_INVALID, "EventChecker Failed: \n{\"result\": -1, \"errMsg\": \"rich\"}",
         "rich"},
        {1200, CUBBY_NOT_FOUND, "无法获取用户信息", "无法获取用户信息"},
        {1200, CUBBY_REMOTE, "ENOSPC", "ENOSPC"},
        {1400, CUBBY_INVALID, "bad token secret", "(1400)"},
        {1404, CUBBY_INVALID, "", "Update NapCat"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *answer =
            CUBBY_OBJECT_OF({"retcode", cubby_int(examples[i].retcode)},
                            {"message", cubby_string(examples[i].said)});
        cubby_error error = {0};
        assert_int_equal(onebot_result("send_msg", answer, "secret", &error), examples[i].code);
        assert_non_null(strstr(error.message, examples[i].shown));
        assert_null(strstr(error.message, "secret"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_and_codes_are_read),
        cmocka_unit_test(a_message_names_its_chat_and_sender),
        cmocka_unit_test(an_answer_says_whether_to_try_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
