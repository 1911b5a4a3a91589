#include "daemon/profile/causal/stint.h"

#define FEWEST_VISITS 5

void stint_begin(struct stint *stint, const struct reading *now, uint64_t settling_ns,
                 uint64_t length_ns)
{
    *stint = (struct stint){ now->real_ns + settling_ns, length_ns, .previous = *now };
}

static uint64_t total_visits(const struct reading *reading)
{
    uint64_t total = 0;
    for (size_t point = 0; point < reading->points; point++)
        total += reading->visits[point].ended;
    return total;
}

/* Little's law: the visitors inside, summed over time, make the total of their latencies. */
static void add_open_time(struct stint *stint, const struct reading *now)
{
    for (size_t point = 0; point < now->points; point++) {
        struct visits visits = now->visits[point];
        stint->open_ns[point] += (double)(visits.begun - MIN(visits.begun, visits.ended)) *
                                 (now->virtual_ns - stint->previous.virtual_ns);
    }
}

static void measure_up_to(struct stint *stint, const struct study *study, const struct reading *now)
{
    double elapsed_ns = now->virtual_ns - stint->first.virtual_ns;
    for (size_t point = 0; point < now->points; point++)
        stint->yields[point] = (struct yield){
            .cost_ns = study->points.items[point].kind == POINT_LATENCY ? stint->open_ns[point]
                                                                        : elapsed_ns,
            .visits = (double)(now->visits[point].ended - stint->first.visits[point].ended),
            .elapsed_ns = elapsed_ns,
        };
    stint->visits = total_visits(now) - total_visits(&stint->first);
}

bool stint_advance(struct stint *stint, const struct study *study, const struct reading *now)
{
    bool was_visited = total_visits(now) > total_visits(&stint->previous);
    if (stint->is_measuring)
        add_open_time(stint, now);
    if (was_visited && stint->is_measuring) {
        measure_up_to(stint, study, now);
    } else if (was_visited && now->real_ns >= stint->settled_ns) {
        stint->is_measuring = true;
        stint->first = *now;
    }
    stint->previous = *now;
    return was_visited && stint->visits >= FEWEST_VISITS &&
           now->real_ns - stint->first.real_ns >= stint->length_ns;
}
