/* For a program that holds several small scenarios, and runs the one that its argument names. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MS INT64_C(1000000)
#define SECOND (1000 * MS)
#define HOUR (3600 * SECOND)

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name)                                                              \
    static void name(void);                                                         \
    static const struct scenario name##_row                                         \
        __attribute__((used, section("scenarios"), aligned(16))) = { #name, name }; \
    static void name(void)

/* Like assert(), for conditions that have effects. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))
#define CHECK_ERROR(call, error) CHECK((call) == -1 && errno == (error))

__attribute__((noreturn)) static inline void check_failed(const char *condition, int line)
{
    fprintf(stderr, "line %d: `%s` is false; errno is %d\n", line, condition, errno);
    abort();
}

static inline pthread_t start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

/* Each thread's argument is its number, from 0. */
static inline void run_threads(intptr_t count, void *(*routine)(void *))
{
    pthread_t threads[count];
    for (intptr_t i = 0; i < count; i++)
        threads[i] = start(routine, (void *)i);
    for (intptr_t i = 0; i < count; i++)
        join(threads[i]);
}

static inline void run_pair(void *(*first)(void *), void *(*second)(void *))
{
    pthread_t threads[] = { start(first, NULL), start(second, NULL) };
    join(threads[0]);
    join(threads[1]);
}

static inline int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec timespec_of(int64_t ns)
{
    struct timespec result = { ns / SECOND, ns % SECOND };
    return result;
}

static inline void sleep_ns(int64_t ns)
{
    struct timespec span = timespec_of(ns);
    CHECK(nanosleep(&span, NULL) == 0);
}

/* Valid until the next call. */
static inline const char *scratch_path(const char *name)
{
    static char path[4096];
    const char *folder = getenv("TMPDIR");
    CHECK(folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

extern const struct scenario __start_scenarios[], __stop_scenarios[];

int main(int argc, char **argv)
{
    for (const struct scenario *row = __start_scenarios; row < __stop_scenarios; row++) {
        if (argc > 1 && strcmp(argv[1], row->name) == 0) {
            row->run();
            return 0;
        }
    }
    fputs("name a scenario\n", stderr);
    return 2;
}
