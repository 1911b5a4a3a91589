#include "daemon/debug/packet.h"

#include "tests/unit/checks.h"

static struct packet_reader reader;
static struct request request;

/* The last event of any that the bytes cause. */
static enum packet_event feed(const char *bytes, size_t len)
{
    enum packet_event last = PACKET_NONE;
    for (size_t i = 0; i < len; i++)
        last = packet_feed(&reader, (uint8_t)bytes[i]) ?: last;
    return last;
}

static enum packet_event feed_text(const char *text)
{
    return feed(text, strlen(text));
}

static enum request_kind parse(const char *body)
{
    packet_parse(body, strlen(body), &request);
    return request.kind;
}

static void packets_are_found_among_other_bytes(void **state)
{
    (void)state;
    assert_int_equal(feed_text("++$half$g#67"), PACKET_WHOLE);
    assert_int_equal(reader.len, 1);
    assert_int_equal(feed_text("$g#68"), PACKET_DAMAGED);
    assert_int_equal(feed_text("\3"), PACKET_INTERRUPT);
    assert_int_equal(feed_text("-"), PACKET_RESEND);
    assert_int_equal(feed_text("$\3-#30"), PACKET_WHOLE);
}

static void a_packet_past_the_limit_is_damaged(void **state)
{
    (void)state;
    AUTO_FREE char *body = must_alloc(PACKET_MAX_SIZE + 1, 1);
    for (size_t extra = 0; extra < 2; extra++) {
        AUTO_VEC packet_text framed = { 0 };
        packet_frame(&framed, body, PACKET_MAX_SIZE + extra);
        assert_int_equal(feed(framed.items, framed.len), extra ? PACKET_DAMAGED : PACKET_WHOLE);
    }
}

static void every_byte_survives_framing(void **state)
{
    (void)state;
    AUTO_VEC packet_text body = { 0 }, framed = { 0 };
    packet_put_format(&body, "X%x,%x:", 0x1000, 256);
    for (int byte = 0; byte < 256; byte++)
        VEC_PUSH(&body, (char)byte);
    packet_frame(&framed, body.items, body.len);
    assert_int_equal(feed(framed.items, framed.len), PACKET_WHOLE);
    packet_parse(reader.body, reader.len, &request);
    assert_int_equal(request.kind, REQUEST_WRITE_MEMORY);
    assert_int_equal(request.address, 0x1000);
    assert_int_equal(request.data_len, 256);
    assert_memory_equal(request.data, body.items + body.len - 256, 256);
}

static void actions_come_to_one_resumption(void **state)
{
    (void)state;
    assert_int_equal(parse("vCont;c"), REQUEST_RESUME);
    assert_false(request.resume.steps || request.resume.is_alone);
    assert_int_equal(parse("vCont;s:2a"), REQUEST_RESUME);
    assert_true(request.resume.steps && request.resume.is_alone);
    assert_int_equal(parse("vCont;C20:1;r10,20:2a;c:-1"), REQUEST_RESUME);
    assert_true(request.resume.steps && !request.resume.is_alone);
    assert_int_equal(request.resume.thread, 0x2a);
    assert_int_equal(request.resume.range_end, 0x20);
}

static void objects_and_commands_are_taken_apart(void **state)
{
    (void)state;
    assert_int_equal(parse("qXfer:features:read:target.xml:10,ffb"), REQUEST_READ_OBJECT);
    assert_string_equal(request.object, "features");
    assert_string_equal(request.annex, "target.xml");
    assert_int_equal(request.length, 0xffb);
    assert_int_equal(parse("qRcmd,686F6c6473"), REQUEST_MONITOR);
    assert_string_equal((char *)request.data, "holds");
    assert_int_equal(parse("vRun;;61;62"), REQUEST_RUN);
    assert_int_equal(request.number, 2);
}

static void bad_requests_are_told_from_unknown_ones(void **state)
{
    (void)state;
    static const char *const malformed[] = {
        "m",      "m10",     "m10,",   "m10000000000000000,1", "M0,2:00", "M0,1:0", "X0,1:}",
        "Z5,0,1", "vCont;t", "vCont;", "qXfer:auxv",           "P1",      "Hg1 ",   "m\x10,1",
    };
    static const char *const unknown[] = { "", "qCRC:0,1", "vFile:open",
                                           "qXfer:siginfo:write::0:" };
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_int_equal(parse(malformed[i]), REQUEST_MALFORMED);
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_int_equal(parse(unknown[i]), REQUEST_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packets_are_found_among_other_bytes),
        cmocka_unit_test(a_packet_past_the_limit_is_damaged),
        cmocka_unit_test(every_byte_survives_framing),
        cmocka_unit_test(actions_come_to_one_resumption),
        cmocka_unit_test(objects_and_commands_are_taken_apart),
        cmocka_unit_test(bad_requests_are_told_from_unknown_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
