#include "daemon/profile/intrusion.h"

#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "daemon/profile/ip_sampler.h"
#include "daemon/timing.h"

#define SPIN_NS 8e6
#define SMOOTH_NS 500 /* a longer gap between two readings of the clock was an interruption */
#define STOP_PERIOD_NS 300000

/* Spins, and returns the processor time that was charged beyond that. */
static double spin_and_lose_ns(void)
{
    double per_ns = timing_cycles_per_ns();
    uint64_t smooth = (uint64_t)(SMOOTH_NS * per_ns), whole = (uint64_t)(SPIN_NS * per_ns),
             spun = 0;
    uint64_t began_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID), last = timing_cycles();
    while (spun < whole) {
        uint64_t now = timing_cycles();
        spun += now - last < smooth ? now - last : 1;
        last = now;
    }
    return (double)(os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) - SPIN_NS;
}

double intrusion_of_sample_ns(void)
{
    struct ip_sampler sampler = { 0 };
    double anyway_ns = fmin(spin_and_lose_ns(), spin_and_lose_ns());
    if (!ip_sampler_open(&sampler, 0))
        return 0;
    double lost_ns = fmin(spin_and_lose_ns(), spin_and_lose_ns());
    ip_sampler_close(&sampler);
    return fmax(lost_ns - anyway_ns, 0) / ((SPIN_NS + lost_ns) / IP_SAMPLER_PERIOD_NS);
}

double intrusion_of_stop_ns(void)
{
    double *lost_ns =
        mmap(NULL, sizeof *lost_ns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (lost_ns == MAP_FAILED)
        return 0;
    pid_t child = fork();
    if (child == 0) {
        *lost_ns = spin_and_lose_ns();
        _exit(0);
    }
    unsigned stops = 0;
    bool is_traced = child > 0 && ptrace(PTRACE_SEIZE, child, NULL, (long)PTRACE_O_EXITKILL) == 0;
    for (int status = 0; child > 0; stops++) {
        if (is_traced) {
            nanosleep(&(struct timespec){ 0, STOP_PERIOD_NS }, NULL);
            ptrace(PTRACE_INTERRUPT, child, NULL, NULL);
        }
        if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFSTOPPED(status))
            break;
        ptrace(PTRACE_CONT, child, NULL, NULL);
    }
    double each_ns = stops ? fmax(*lost_ns, 0) / stops : 0;
    munmap(lost_ns, sizeof *lost_ns);
    return each_ns;
}
