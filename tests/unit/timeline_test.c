#include "daemon/live/timeline.h"

#include "tests/unit/samples.h"

enum { FIRST = 100, SECOND, BEGAN_NS = 1000 };

static void assert_span(struct thread_span span, thread_id thread, enum span_state state,
                        uint64_t start_ns, uint64_t end_ns)
{
    assert_int_equal(span.thread, thread);
    assert_int_equal(span.state, state);
    assert_int_equal(span.start_ns, start_ns);
    assert_int_equal(span.end_ns, end_ns);
}

static void threads_run_between_their_absences(void **state)
{
    (void)state;
    AUTO(timeline_free) struct timeline timeline = { 0 };
    AUTO(finding_free) struct finding finding = { 0 };
    timeline_add_thread(&timeline, FIRST, 1, BEGAN_NS);
    timeline_add_thread(&timeline, SECOND, 2, BEGAN_NS + 5);
    timeline_add_absence(&timeline, SECOND, SPAN_HELD, BEGAN_NS + 10, BEGAN_NS + 20);
    timeline_add_absence(&timeline, SECOND, SPAN_HELD, BEGAN_NS + 20, BEGAN_NS + 25);
    timeline_end_thread(&timeline, SECOND, BEGAN_NS + 30);
    timeline_add_absence(&timeline, SECOND + 1, SPAN_BLOCKED, BEGAN_NS, BEGAN_NS + 9);
    timeline_add_absence(&timeline, FIRST, SPAN_BLOCKED, BEGAN_NS + 15, BEGAN_NS + 90);
    timeline_finish(&timeline, BEGAN_NS + 50, &finding);
    assert_int_equal(finding.spans.len, 4);
    assert_span(finding.spans.items[0], 2, SPAN_HELD, 10, 25);
    assert_span(finding.spans.items[1], 2, SPAN_RUNNING, 25, 30);
    assert_span(finding.spans.items[2], 1, SPAN_RUNNING, 0, 15);
    assert_span(finding.spans.items[3], 1, SPAN_BLOCKED, 15, 50);
}

static void a_long_run_keeps_its_last_spans(void **state)
{
    (void)state;
    AUTO(timeline_free) struct timeline timeline = { 0 };
    AUTO(finding_free) struct finding finding = { 0 };
    const uint64_t length_ns = 10 * (uint64_t)FINDING_MAX_SPANS;
    timeline_add_thread(&timeline, FIRST, 1, BEGAN_NS);
    for (uint64_t at = 1; at < length_ns; at += 2)
        timeline_add_absence(&timeline, FIRST, SPAN_BLOCKED, BEGAN_NS + at, BEGAN_NS + at + 1);
    timeline_finish(&timeline, BEGAN_NS + length_ns, &finding);
    assert_int_equal(finding.spans.len, FINDING_MAX_SPANS);
    VEC_EACH(span, &finding.spans)
        assert_true(span->start_ns >= length_ns - FINDING_MAX_SPANS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_run_between_their_absences),
        cmocka_unit_test(a_long_run_keeps_its_last_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
