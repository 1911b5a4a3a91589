#include "schedules/base/map.h"

#include "schedules/base/mix.h"
#include "tests/unit/samples.h"

static void zeroed_map_is_empty(void **state)
{
    (void)state;
    struct map map = { 0 };
    assert_int_equal(map_get(&map, 7), 0);
    MAP_EACH(entry, &map)
        fail();
    map_clear(&map);
    map_free(&map);
}

static void map_agrees_with_an_array_as_it_grows(void **state)
{
    (void)state;
    /* Keys that differ only in their top bits, or only in their bottom bits. */
    for (int shift = 0; shift <= 52; shift += 26) {
        uint64_t rng = 1, expected[4096] = { 0 };
        AUTO(map_free) struct map map = { 0 };
        size_t distinct = 0;
        for (int i = 0; i < 6000; i++) {
            uint64_t key = 1 + mix_below(&rng, COUNT_OF(expected) - 1);
            distinct += expected[key]++ == 0;
            ++*map_slot(&map, key << shift);
        }
        assert_int_equal(map.len, distinct);
        for (uint64_t key = 1; key < COUNT_OF(expected); key++)
            assert_int_equal(map_get(&map, key << shift), expected[key]);
        MAP_EACH(entry, &map) {
            assert_int_equal(entry->value, expected[entry->key >> shift]);
            distinct--;
        }
        assert_int_equal(distinct, 0);
    }
}

static void cleared_map_forgets_and_shrinks_after_a_small_use(void **state)
{
    (void)state;
    AUTO(map_free) struct map map = { 0 };
    for (uint64_t key = 1; key <= 1000; key++)
        *map_slot(&map, key) = key;
    map_clear(&map);
    assert_int_equal(map.len, 0);
    assert_int_equal(*map_slot(&map, 5), 0);
    assert_int_equal(map_get(&map, 6), 0);
    map_clear(&map);
    assert_int_equal(map.cap, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zeroed_map_is_empty),
        cmocka_unit_test(map_agrees_with_an_array_as_it_grows),
        cmocka_unit_test(cleared_map_forgets_and_shrinks_after_a_small_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
