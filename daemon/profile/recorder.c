#include "daemon/profile/recorder.h"

#include <sys/mman.h>

#include "daemon/binary/debuginfo.h"
#include "schedules/base/mix.h"

/* An address space that we hold on to, so that no other can come to be at the same address. */
struct known_code {
    struct live_code *code;
    struct debuginfo *info;
    size_t modules_added;
    /* Libraries that came where another had been, or came back elsewhere, which the code's own list
     * leaves out. */
    VEC(struct loaded) latecomers;
    struct extent vdso;
};

struct recorder {
    VEC(struct known_code) codes;
    struct image *vdso;
    struct map functions;   /* a site to the start of its function */
    struct map first_calls; /* a function and its callee to a site */
    struct map last_met;    /* a function to the number of the latest merge that met it */
    uint64_t merges;
};

struct stack_copy {
    const struct rf_sample *sample;
    bool was_too_short;
};

struct recorder *recorder_new(void)
{
    return must_alloc(1, sizeof(struct recorder));
}

static void release(struct known_code *known)
{
    debuginfo_free(known->info);
    VEC_FREE(&known->latecomers);
    process_release_code(known->code);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    VEC_EACH(known, &recorder->codes)
        release(known);
    VEC_FREE(&recorder->codes);
    map_free(&recorder->functions);
    map_free(&recorder->first_calls);
    map_free(&recorder->last_met);
    image_close(recorder->vdso);
    free(recorder);
}

static struct known_code *know(struct recorder *recorder, struct live_code *code)
{
    VEC_EACH(known, &recorder->codes)
        if (known->code == code)
            return known;
    for (size_t i = recorder->codes.len; i-- > 0;) {
        if (recorder->codes.items[i].code->users == 1) {
            release(&recorder->codes.items[i]);
            VEC_REMOVE(&recorder->codes, i);
        }
    }
    code->users++;
    return VEC_PUSH(&recorder->codes, (struct known_code){ .code = code, .info = debuginfo_new() });
}

/* Every 64-bit process has the same, as a whole ELF file. */
static struct image *copy_vdso(const struct process *process, struct extent extent)
{
    size_t size = extent.end - extent.start;
    AUTO_FREE void *bytes = must_alloc(1, size);
    AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    AUTO_FREE char *path = must_format("/proc/self/fd/%d", fd);
    struct error ignored;
    return tracee_read(&process->tracee, extent.start, bytes, size) &&
                   write(fd, bytes, size) == (ssize_t)size
               ? image_open(path, &ignored)
               : NULL;
}

static void add_new_modules(struct known_code *known)
{
    const struct space *space = &known->code->space;
    for (; known->modules_added < space->modules.len; known->modules_added++) {
        const struct loaded *loaded = &space->modules.items[known->modules_added];
        debuginfo_add_module(known->info, loaded->module->image, loaded->bias);
    }
}

static const struct loaded *loaded_at(const struct known_code *known, remote_addr address)
{
    for (size_t i = known->latecomers.len; i-- > 0;)
        if (address >= known->latecomers.items[i].start && address < known->latecomers.items[i].end)
            return &known->latecomers.items[i];
    return space_module_at(&known->code->space, address);
}

static void note_file(struct known_code *known, const struct mapping *mapping,
                      struct catalog *catalog)
{
    struct error ignored;
    const struct loaded *loaded = loaded_at(known, mapping->end - RF_PAGE);
    if (loaded && strcmp(image_path(loaded->module->image), mapping->path) == 0 &&
        loaded->start < mapping->start + RF_PAGE && loaded->end > mapping->end - RF_PAGE)
        return;
    struct loaded latecomer = { catalog_open(catalog, mapping->path, &ignored),
                                .start = mapping->start, .end = mapping->end };
    uint64_t address;
    if (!latecomer.module ||
        !image_address_of_offset(latecomer.module->image, mapping->file_offset, &address))
        return;
    latecomer.bias = mapping->start - address;
    for (size_t i = known->latecomers.len; i-- > 0;)
        if (known->latecomers.items[i].start < mapping->end &&
            known->latecomers.items[i].end > mapping->start)
            VEC_REMOVE(&known->latecomers, i);
    VEC_PUSH(&known->latecomers, latecomer);
    debuginfo_add_module(known->info, latecomer.module->image, latecomer.bias);
}

void recorder_note_mappings(struct recorder *recorder, const struct process *process,
                            struct catalog *catalog)
{
    struct known_code *known = know(recorder, process->code);
    add_new_modules(known);
    VEC_EACH(mapping, &process->mappings.list) {
        if (mapping->is_executable && mapping->path[0] == '/')
            note_file(known, mapping, catalog);
        if (known->vdso.end || strcmp(mapping->path, "[vdso]") != 0)
            continue;
        known->vdso = (struct extent){ mapping->start, mapping->end };
        recorder->vdso = recorder->vdso ?: copy_vdso(process, known->vdso);
        if (recorder->vdso)
            debuginfo_add_module(known->info, recorder->vdso, mapping->start);
    }
}

static bool read_stack(void *context, remote_addr from, void *to, size_t len)
{
    struct stack_copy *copy = context;
    uint64_t offset = from - copy->sample->registers[RF_SAMPLE_RSP];
    uint64_t size = MIN(copy->sample->stack_bytes, RF_SAMPLE_STACK_BYTES);
    if (offset > size || len > size - offset) {
        copy->was_too_short |= (int64_t)offset > 0 && size == RF_SAMPLE_STACK_BYTES;
        return false;
    }
    memcpy(to, copy->sample->stack + offset, len);
    return true;
}

static site_id site_of(const struct known_code *known, remote_addr address)
{
    const struct loaded *loaded = loaded_at(known, address);
    if (loaded)
        return loaded_site(loaded, address);
    if (address >= known->vdso.start && address < known->vdso.end)
        return PROFILE_VDSO;
    return commons_is_agent_code(address) ? PROFILE_AGENT : PROFILE_UNKNOWN;
}

size_t recorder_unwind(struct recorder *recorder, struct live_code *code,
                       const struct rf_sample *sample, site_id *frames, size_t most)
{
    frames[0] = PROFILE_UNKNOWN;
    if (!code)
        return 1;
    struct known_code *known = know(recorder, code);
    add_new_modules(known);
    struct dwarf_registers registers;
    memcpy(registers.value, sample->registers, sizeof registers.value);
    registers.value[RF_SAMPLE_RIP] = process_origin(code, registers.value[RF_SAMPLE_RIP]);
    struct backtrace_entry entries[RECORDER_MAX_DEPTH];
    struct backtrace trace = { entries, .most = MIN(most, COUNT_OF(entries)) };
    struct stack_copy copy = { sample, false };
    debuginfo_backtrace(known->info, &registers, &(struct memory_reader){ &copy, read_stack },
                        &trace);
    size_t depth = 0;
    for (size_t i = 0; i < trace.len; i++) {
        site_id site = site_of(known, entries[i].pc - entries[i].is_return_address);
        if (!depth || profile_is_in_module(site) || site != frames[depth - 1])
            frames[depth++] = site;
    }
    if (copy.was_too_short && depth < most)
        frames[depth++] = PROFILE_TRUNCATED;
    return depth;
}

static site_id function_of(struct recorder *recorder, const struct live_code *code, site_id site)
{
    uint64_t *function = map_slot(&recorder->functions, site), start, end;
    if (*function)
        return *function;
    const struct loaded *loaded = code ? space_module_of(&code->space, site) : NULL;
    return *function = loaded && image_function_bounds(loaded->module->image, site_offset(site),
                                                       &start, &end)
                           ? site_make(site_module(site), start)
                           : site;
}

/* Recursion through two call sites would make nearly every stack a new one. So where a function
 * will be entered again further in, all its calls to one callee count as the first that was seen.
 */
static void merge_recursive_calls(struct recorder *recorder, const struct live_code *code,
                                  site_id *frames, size_t depth)
{
    site_id callee = 0;
    recorder->merges++;
    for (size_t i = 1; i < depth; i++) {
        site_id function = function_of(recorder, code, frames[i]);
        uint64_t *last_met = map_slot(&recorder->last_met, function);
        if (*last_met == recorder->merges) {
            uint64_t *call = map_slot(&recorder->first_calls, mix_in(mix64(function), callee) | 1);
            frames[i] = *call = *call ?: frames[i];
        }
        *last_met = recorder->merges;
        callee = function;
    }
}

void recorder_add(struct recorder *recorder, struct live_code *code, const struct rf_sample *sample,
                  struct profile *profile)
{
    if (sample->kind == RF_SAMPLE_PREEMPTED || sample->kind == RF_SAMPLE_STOPPED)
        return;
    site_id frames[1 + RECORDER_MAX_DEPTH], *own = frames + 1;
    frames[0] = PROFILE_KERNEL;
    size_t depth = recorder_unwind(recorder, code, sample, own, RECORDER_MAX_DEPTH);
    if (depth == RECORDER_MAX_DEPTH)
        own[depth - 1] = PROFILE_TRUNCATED;
    merge_recursive_calls(recorder, code, own, depth);
    bool is_in_kernel = sample->kind == RF_SAMPLE_IN_KERNEL;
    profile_add_sample(profile, own - is_in_kernel, depth + is_in_kernel,
                       sample->kind == RF_SAMPLE_BLOCKED
                           ? (struct profile_cost){ .blocked_ns = sample->weight_ns }
                           : (struct profile_cost){ 1, .running_ns = sample->weight_ns });
}
