#include "schedules/sharing.h"

#include "tests/unit/checks.h"

#define BASE 0x10000000

static struct event access_by(uint32_t thread, uint64_t address, uint32_t size, bool writes)
{
    return (struct event){ .address = address,
                           .size = size,
                           .thread = thread,
                           .flags = writes ? EVENT_WRITES : EVENT_READS };
}

static void private_and_unwritten_words_are_ruled_out(void **state)
{
    (void)state;
    AUTO(trace_free) struct trace trace = { 0 };
    AUTO(sharing_free) struct sharing sharing = { 0 };
    for (uint32_t thread = 0; thread < 2; thread++) {
        VEC_PUSH(&trace.events, access_by(0, BASE, 8, true));
        VEC_PUSH(&trace.events, access_by(thread, BASE + 8, 8, false));
        VEC_PUSH(&trace.events, access_by(thread, BASE + 16, 8, thread));
    }
    sharing_find(&sharing, &trace);
    assert_false(sharing_may_conflict(&sharing, BASE));
    assert_false(sharing_may_conflict(&sharing, BASE + 8));
    assert_true(sharing_may_conflict(&sharing, BASE + 16));
}

static void no_conflict_is_ever_ruled_out(void **state)
{
    (void)state;
    size_t conflicts = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        AUTO(trace_free) struct trace trace = { 0 };
        AUTO(sharing_free) struct sharing sharing = { 0 };
        uint64_t random = seed, span = (uint64_t)64 << seed % 18;
        for (int i = 0; i < 20; i++) {
            uint64_t address = BASE + mix_below(&random, span);
            uint32_t size = 1 + (uint32_t)mix_below(&random, mix_below(&random, 3) ? 16 : span);
            uint32_t thread = (uint32_t)mix_below(&random, 3);
            VEC_PUSH(&trace.events, access_by(thread, address, size, !mix_below(&random, 4)));
        }
        sharing_find(&sharing, &trace);
        VEC_EACH(a, &trace.events)
            VEC_EACH(b, &trace.events)
                if (a->thread != b->thread && events_conflict(a, b) && ++conflicts)
                    assert_true(sharing_may_conflict(&sharing, MAX(a->address, b->address)));
    }
    assert_true(conflicts > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(private_and_unwritten_words_are_ruled_out),
        cmocka_unit_test(no_conflict_is_ever_ruled_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
