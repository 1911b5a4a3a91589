#include "daemon/profile/ip_sampler.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "agent/layout.h"

#define DATA_SIZE ((size_t)8 * RF_PAGE)
#define RING_SIZE (RF_PAGE + DATA_SIZE)

struct record {
    struct perf_event_header header;
    uint64_t address;
    uint32_t pid, tid;
};

bool ip_sampler_open(struct ip_sampler *sampler, pid_t pid)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = IP_SAMPLER_PERIOD_NS,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID,
        .inherit = true,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    /* An event that children inherit can have a ring only if it is for one processor. */
    for (int cpu = 0; cpu < get_nprocs_conf(); cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0 && errno == ENODEV) /* it is offline */
            continue;
        void *ring = fd < 0 ? MAP_FAILED
                            : mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                                   *VEC_PUSH(&sampler->fds, fd), 0);
        if (ring == MAP_FAILED) {
            ip_sampler_close(sampler);
            break;
        }
        VEC_PUSH(&sampler->rings, ring);
    }
    return sampler->rings.len;
}

void ip_sampler_close(struct ip_sampler *sampler)
{
    VEC_EACH(ring, &sampler->rings)
        munmap(*ring, RING_SIZE);
    VEC_EACH(fd, &sampler->fds)
        close(*fd);
    VEC_FREE(&sampler->rings);
    VEC_FREE(&sampler->fds);
}

void ip_sampler_drain(struct ip_sampler *sampler,
                      void (*take)(void *context, pid_t pid, remote_addr address), void *context)
{
    VEC_EACH(ring, &sampler->rings) {
        struct perf_event_mmap_page *control = *ring;
        const uint8_t *data = (const uint8_t *)*ring + RF_PAGE;
        /* Acquire and release: they pair with the kernel's, as perf_event_open(2) describes. */
        uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
        struct record record;
        for (uint64_t tail = control->data_tail; tail < head; tail += record.header.size) {
            for (size_t i = 0; i < sizeof record; i += sizeof(uint64_t))
                memcpy((uint8_t *)&record + i, data + (tail + i) % DATA_SIZE, sizeof(uint64_t));
            if (record.header.type == PERF_RECORD_SAMPLE)
                take(context, (pid_t)record.pid, record.address);
        }
        __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    }
}
