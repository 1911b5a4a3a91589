/* Lock-free algorithms with the fences that they need and no more, so that a schedule which no
 * real machine could produce shows as a failure. */
#include <stdatomic.h>

#include "../scenario.h"

#define LOAD(place, order) atomic_load_explicit(&(place), memory_order_##order)
#define STORE(place, value, order) atomic_store_explicit(&(place), value, memory_order_##order)
#define FENCE(order) atomic_thread_fence(memory_order_##order)

static atomic_int interested[2], turn;
static volatile int inside, entries;

static void *enter_twice(void *number)
{
    int me = (int)(intptr_t)number, other = 1 - me;
    for (int i = 0; i < 2; i++) {
        STORE(interested[me], 1, relaxed);
        STORE(turn, other, release);
        FENCE(seq_cst);
        while (LOAD(interested[other], acquire) && LOAD(turn, acquire) == other)
            continue;
        CHECK(inside++ == 0);
        entries++;
        inside--;
        STORE(interested[me], 0, release);
    }
    return NULL;
}

SCENARIO(peterson_lock)
{
    run_threads(2, enter_twice);
    CHECK(entries == 4);
}

static atomic_uint sequence, halves[2];

static void write_halves(unsigned value)
{
    unsigned before = LOAD(sequence, relaxed);
    STORE(sequence, before + 1, relaxed);
    FENCE(release);
    STORE(halves[0], value, relaxed);
    STORE(halves[1], value, relaxed);
    STORE(sequence, before + 2, release);
}

static unsigned read_halves(void)
{
    for (;;) {
        unsigned before = LOAD(sequence, acquire);
        unsigned low = LOAD(halves[0], relaxed), high = LOAD(halves[1], relaxed);
        FENCE(acquire);
        if (before % 2 == 0 && LOAD(sequence, relaxed) == before) {
            CHECK(low == high);
            return low;
        }
    }
}

static void *write_or_read(void *number)
{
    if (number) {
        unsigned first = read_halves();
        CHECK(read_halves() >= first);
    } else {
        write_halves(1);
        write_halves(2);
    }
    return NULL;
}

SCENARIO(seqlock)
{
    run_threads(3, write_or_read);
}

#define NODES 3
#define INDEX(word) ((word) % 256)

/* Nodes count from 1. Above the index, `top_node` has a count of its changes, against ABA. */
static atomic_uint top_node, next_node[NODES + 1], owners[NODES + 1];

static unsigned retag(unsigned old, unsigned node)
{
    return old - INDEX(old) + 256 + node;
}

static void push_node(unsigned node)
{
    unsigned old = LOAD(top_node, relaxed);
    do
        STORE(next_node[node], INDEX(old), relaxed);
    while (!atomic_compare_exchange_weak(&top_node, &old, retag(old, node)));
}

static unsigned pop_node(void)
{
    unsigned old = LOAD(top_node, acquire);
    while (INDEX(old) && !atomic_compare_exchange_weak(
                             &top_node, &old, retag(old, LOAD(next_node[INDEX(old)], relaxed))))
        continue;
    return INDEX(old);
}

static void *borrow_nodes(void *unused)
{
    for (int i = 0; i < 2; i++) {
        unsigned node = pop_node();
        CHECK(node && owners[node]++ == 0);
        owners[node]--;
        push_node(node);
    }
    return unused;
}

SCENARIO(treiber_stack)
{
    for (unsigned node = 1; node <= NODES; node++)
        push_node(node);
    run_threads(NODES, borrow_nodes);
    unsigned seen = 0;
    for (int i = 0; i < NODES; i++)
        seen |= 1U << pop_node();
    CHECK(seen == (2U << NODES) - 2 && !pop_node());
}

#define TASKS 4
#define NO_TASK TASKS

static atomic_int top, bottom, slots[TASKS], times_run[TASKS + 1];

static void push_task(int task)
{
    int end = LOAD(bottom, relaxed);
    STORE(slots[end % TASKS], task, relaxed);
    STORE(bottom, end + 1, release);
}

static int take_task(void)
{
    int last = LOAD(bottom, relaxed) - 1;
    STORE(bottom, last, relaxed);
    FENCE(seq_cst);
    int first = LOAD(top, relaxed);
    if (first < last)
        return LOAD(slots[last % TASKS], relaxed);
    bool won = first == last && atomic_compare_exchange_strong(&top, &first, first + 1);
    STORE(bottom, last + 1, relaxed);
    return won ? LOAD(slots[last % TASKS], relaxed) : NO_TASK;
}

static int steal_task(void)
{
    int first = LOAD(top, acquire);
    FENCE(seq_cst);
    if (first >= LOAD(bottom, acquire))
        return NO_TASK;
    int task = LOAD(slots[first % TASKS], relaxed);
    return atomic_compare_exchange_strong(&top, &first, first + 1) ? task : NO_TASK;
}

static void *own_or_steal(void *number)
{
    for (int round = 0; round < TASKS / 2; round++) {
        if (number) {
            times_run[steal_task()]++;
            continue;
        }
        push_task(2 * round);
        push_task(2 * round + 1);
        for (int task; (task = take_task()) != NO_TASK;)
            times_run[task]++;
    }
    return NULL;
}

SCENARIO(chase_lev_deque)
{
    run_threads(3, own_or_steal);
    for (int task = 0; task < TASKS; task++)
        CHECK(times_run[task] == 1);
}
