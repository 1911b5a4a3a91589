#include "daemon/profile/profile.h"

#include "daemon/profile/write_up.h"
#include "tests/unit/samples.h"

static void ever_new_stacks_do_not_grow_it_or_lose_time(void **state)
{
    (void)state;
    enum { DEPTH = 40, SAMPLES = 60000 };
    AUTO(profile_free) struct profile profile = { 0 };
    for (uint64_t sample = 0; sample < SAMPLES; sample++) {
        site_id frames[DEPTH];
        for (unsigned i = 0; i < DEPTH; i++)
            frames[i] = site_make(0, sample >> (DEPTH - 1 - i) & 1);
        profile_add_sample(&profile, frames, DEPTH, (struct profile_cost){ 1, .running_ns = 3 });
    }
    assert_in_range(profile.stacks.len, PROFILE_MAX_STACKS, PROFILE_MAX_STACKS + DEPTH);
    uint64_t kept_ns = 0;
    VEC_EACH(stack, &profile.stacks)
        kept_ns += stack->self.running_ns;
    assert_int_equal(kept_ns, 3 * SAMPLES);
}

static void long_names_lose_only_their_template_arguments(void **state)
{
    (void)state;
    static const char *const names[][2] = {
        { "pair<int, int>::swap", "pair<int, int>::swap" },
        { "std::map<std::basic_string<char>, std::less<int> >::operator<",
          "std::map<>::operator<" },
        { "<alloc::vec::Vec<dyn Fn() -> u8> as core::ops::Drop>::drop",
          "<alloc::vec::Vec<> as core::ops::Drop>::drop" },
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *shortened = write_up_short_name(names[i][0]);
        assert_string_equal(shortened, names[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ever_new_stacks_do_not_grow_it_or_lose_time),
        cmocka_unit_test(long_names_lose_only_their_template_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
