/* Seeded random schedules and findings, and ways to spoil their documents. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "schedules/finding_json.h"

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

#define assert_ok(call, err)            \
    do {                                \
        if (!(call))                    \
            fail_msg("%s", (err).text); \
    } while (0)

/* An error is also one line of printable text. */
static inline void assert_error_says(const struct error *err, const char *part)
{
    if (!strstr(err->text, part))
        fail_msg("\"%s\" does not say \"%s\"", err->text, part);
    assert_true(err->text[0]);
    for (const char *at = err->text; *at; at++)
        assert_in_range(*at, ' ', '~');
}

/* Of any magnitude, and at least 1. */
static inline uint64_t sample_count(uint64_t *rng)
{
    uint64_t value = mix_next(rng);
    value >>= mix_below(rng, 64);
    return MAX(value, 1);
}

static inline char *sample_bytes(uint64_t *rng)
{
    size_t len = mix_below(rng, 12);
    uint64_t range = mix_below(rng, 2) ? 127 : 255;
    char *bytes = must_alloc(len + 1, 1);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)(1 + mix_below(rng, range));
    return bytes;
}

static inline struct point sample_point(uint64_t *rng, size_t modules)
{
    struct point point = { .thread = sample_count(rng) - 1 };
    uint32_t module = (uint32_t)mix_below(rng, modules);
    point.site = site_make(module, site_offset(sample_count(rng)));
    point.arrival = sample_count(rng);
    return point;
}

static inline struct slowdown sample_slowdown(uint64_t *rng, size_t modules)
{
    struct slowdown slowdown = { .at = sample_point(rng, modules) };
    slowdown.until = (enum until)mix_below(rng, UNTIL_STOPS + 1);
    slowdown.limit_ns = sample_count(rng);
    if (slowdown.until != UNTIL_IDLE)
        slowdown.other = sample_point(rng, modules);
    if (slowdown.until == UNTIL_STOPS)
        slowdown.other.site = 0;
    if (mix_below(rng, 4) == 0) {
        slowdown.buffered = sample_point(rng, modules);
        slowdown.buffered.thread = slowdown.at.thread;
    }
    return slowdown;
}

static inline struct schedule sample_schedule(uint64_t seed)
{
    uint64_t *rng = &seed;
    AUTO(module_table_free) module_table modules = { 0 };
    module_table_intern(&modules, "aa", "twin.so");
    module_table_intern(&modules, "bb", "twin.so");
    module_table_intern(&modules, "cc", "not utf-8 \xff");
    module_table_intern(&modules, "dd", "server");
    AUTO(setting_free) struct setting setting = { .seed = mix_next(rng) };
    setting.tick_ns = sample_count(rng);
    setting.time_limit_ns = sample_count(rng) - 1;
    setting.cpu_features = mix_next(rng);
    AUTO(plan_free) struct plan plan = { 0 };
    for (uint64_t n = mix_below(rng, 5); n > 0; n--)
        VEC_PUSH(&plan.slowdowns, sample_slowdown(rng, modules.len));
    for (uint64_t n = mix_below(rng, 3); n > 0; n--)
        VEC_PUSH(&plan.checked, sample_point(rng, modules.len).site);
    for (uint64_t n = mix_below(rng, 3); n > 0; n--) {
        struct point point = sample_point(rng, modules.len);
        VEC_PUSH(&setting.yields, (struct yield_site){ point.site, point.arrival, point.thread });
    }
    struct schedule schedule;
    schedule_assemble(&schedule, &modules, &setting, &plan);
    VEC_EACH(label, &schedule.labels) {
        label->function = mix_below(rng, 2) ? sample_bytes(rng) : NULL;
        label->file = mix_below(rng, 2) ? sample_bytes(rng) : NULL;
        label->line = (uint32_t)mix_below(rng, 3);
    }
    return schedule;
}

static inline struct place sample_place(uint32_t child, const char *state, uint32_t line)
{
    struct place place = { .thread = thread_id_child(THREAD_MAIN, child),
                           .state = must_strdup(state) };
    VEC_PUSH(
        &place.stack,
        (struct frame){ .module = must_strdup("libc.so.6"), .offset = 0x8aebc, .runtime = true });
    VEC_PUSH(&place.stack, (struct frame){ must_strdup("kv_get"), must_strdup("kv.c"), line,
                                           must_strdup("kv"), 0x11a9, .inlined = true });
    return place;
}

/* A crash in the program /bin/kv, whose identity is `build`. */
static inline struct finding sample_finding(const char *id, const char *build, uint32_t slowdowns)
{
    struct finding finding = {
        .kind = FAILURE_CRASH,
        .signature = UINT64_MAX,
        .summary = must_strdup("SIGSEGV reading 0x0 in kv_get"),
        .first_run = 4,
        .first_seconds = 0.06,
        .tried = 10,
        .reproduced = 10,
        .output = must_strdup("ready\n"),
        .schedule.setting.tick_ns = 1000,
        .target = { .path = must_strdup("/bin/kv"),
                    .directory = must_strdup("/"),
                    .ok_exit[0] = true,
                    .cpus = 4 },
    };
    memcpy(finding.id, id, sizeof finding.id);
    VEC_PUSH(&finding.target.argv, must_strdup("kv"));
    VEC_PUSH(&finding.threads, sample_place(1, "crashed", 27));
    VEC_PUSH(&finding.steps, sample_place(1, NULL, 21))->detail = must_strdup("reads store[5]");
    site_id site = site_make(module_table_intern(&finding.schedule.modules, build, "kv"), 0x11a9);
    for (uint32_t i = 1; i <= slowdowns; i++) {
        struct point at = { thread_id_child(THREAD_MAIN, 1), site, i };
        VEC_PUSH(&finding.schedule.plan.slowdowns,
                 (struct slowdown){ .at = at, .limit_ns = 1000000000 });
        VEC_PUSH(&finding.slowdowns, (struct explained_slowdown){ sample_place(1, NULL, 24), true,
                                                                  sample_place(2, NULL, 36) });
    }
    return finding;
}

/* Deletes or replaces one value somewhere inside `json`. */
static inline void sample_spoil_value(uint64_t *rng, json_t *json)
{
    static const char *const values[] = { "null",
                                          "true",
                                          "-1",
                                          "0",
                                          "1",
                                          "256",
                                          "4294967296",
                                          "1e300",
                                          "\"\"",
                                          "\"0x\"",
                                          "\"0xffffffffffffffff\"",
                                          "\"T1\"",
                                          "\"stops\"",
                                          "\"idle\"",
                                          "\"\\u001b\\n\"",
                                          "[]",
                                          "[[]]",
                                          "{}",
                                          "{\"hex\":\"00\"}",
                                          "{\"hex\":\"f\"}",
                                          "{\"hex\":\"ff\"}" };
    size_t len = json_array_size(json) + json_object_size(json), index = mix_below(rng, len);
    if (!len)
        return;
    void *member = json_object_iter(json);
    for (size_t i = 0; member && i < index; i++)
        member = json_object_iter_next(json, member);
    json_t *child = member ? json_object_iter_value(member) : json_array_get(json, index);
    if (json_array_size(child) + json_object_size(child) > 0 && mix_below(rng, 8)) {
        sample_spoil_value(rng, child);
    } else if (member && mix_below(rng, 5) == 0) {
        json_object_del(json, json_object_iter_key(member));
    } else {
        json_t *value = json_loads(values[mix_below(rng, COUNT_OF(values))], JSON_DECODE_ANY, NULL);
        if (member)
            json_object_iter_set_new(json, member, value);
        else
            json_array_set_new(json, index, value);
    }
}

/* The text of `json` with one value or one byte spoiled. */
static inline char *sample_spoiled_text(uint64_t *rng, const json_t *json)
{
    json_auto_t *copy = json_deep_copy(json);
    bool by_value = mix_below(rng, 4) != 0;
    if (by_value)
        sample_spoil_value(rng, copy);
    char *text = json_to_text(copy);
    size_t at = mix_below(rng, strlen(text));
    if (!by_value)
        text[at] = (char)mix_below(rng, 256);
    return text;
}
