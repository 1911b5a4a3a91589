#include "agent/identity.h"

#include <linux/fcntl.h>
#include <linux/memfd.h>
#include <linux/sysinfo.h>

#include "agent/process.h"
#include "agent/run.h"

static RUN uint64_t random_draws;

bool identity_fill_random(uint64_t address, uint64_t len)
{
    for (uint64_t done = 0; done < len; done += sizeof(uint64_t)) {
        uint64_t bytes = mix_in(shared.setting.seed, random_draws++);
        if (!sys_copy((void *)(address + done), &bytes, MIN(sizeof bytes, len - done)))
            return false;
    }
    return true;
}

bool identity_translate_pid(uint64_t *pid)
{
    const struct fiber *thread = fiber_find((uint32_t)*pid);
    const struct process *process = !(uint32_t)*pid ? self->process
                                    : thread        ? thread->process
                                                    : process_find((uint32_t)*pid);
    if (!process || !process->threads)
        return false;
    *pid = process->host->real_pid;
    return true;
}

void identity_show_pid(uint64_t address)
{
    int real;
    uint32_t shown = RF_FIRST_TID - 1; /* one id stands for all outside the run */
    if (!PEEK(&real, address) || real <= 0)
        return;
    PROCESS_EACH(process)
        if (process->host->real_pid == (uint32_t)real)
            shown = process->pid;
    POKE(address, &shown);
}

long identity_open_text(const char *text, size_t len, uint64_t open_flags)
{
    long fd = SYS(memfd_create, "text", open_flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd >= 0)
        SYS(pwrite64, fd, text, len, 0);
    return fd;
}

long identity_open_cpu_list(uint64_t open_flags)
{
    char text[16], *start = text + sizeof text;
    *--start = '\n';
    for (uint32_t last = shared.setting.cpus - 1; last > 0; last /= 10)
        *--start = (char)('0' + last % 10);
    if (shared.setting.cpus > 1)
        *--start = '-';
    *--start = '0';
    return identity_open_text(start, (size_t)(text + sizeof text - start), open_flags);
}

long on_getrandom(struct call *call)
{
    uint64_t len = MIN(call->arg[1], INT32_MAX);
    return identity_fill_random(call->arg[0], len) ? (long)len : -EFAULT;
}

long on_sysinfo(struct call *call)
{
    struct sysinfo real;
    SYS(sysinfo, &real);
    struct sysinfo shown = { .uptime = 1000,
                             .totalram = real.totalram,
                             .freeram = real.totalram / 2,
                             .procs = 100,
                             .mem_unit = real.mem_unit };
    return POKE(call->arg[0], &shown) ? 0 : -EFAULT;
}

long on_prlimit(struct call *call)
{
    if (call->arg[2])
        run_spoil();
    return sys_forward(call);
}
