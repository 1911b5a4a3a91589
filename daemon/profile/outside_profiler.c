#include "daemon/profile/outside_profiler.h"

#include <elf.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "daemon/timing.h"
#include "daemon/trace/folder.h"
#include "schedules/base/excerpt.h"

#define SHELL "/bin/sh"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"
#define MAX_CODES 256 /* of the program's own execs, each of which holds address space */
#define WHOLE_NS 1e12 /* what the weights are scaled to add up to */

struct outsider {
    const struct target *program;
    struct atlas *atlas;
    struct runner_outcome *outcome;
    char *folder, *samples_path;
    pid_t pid; /* of the program, once it has started */
    bool has_ended;
    VEC(struct live_code *) codes;
    struct map named; /* a name's key to its site */
    struct map seen;  /* a site to 1 + an index into `weights` */
    VEC(double) weights;
};

char *outside_profiler_perf(uint64_t rate_hz)
{
    AUTO_FREE char *rate = rate_hz ? must_format("-F %" PRIu64, rate_hz) : must_strdup("");
    return must_format(
        "data=$RACEFUZZ_SAMPLES.data; command -v perf >/dev/null || "
        "{ echo 'perf is not installed (Debian: linux-perf)' >&2; exit 1; }; "
        "perf record -q --no-buildid --no-buildid-cache --no-bpf-event %s -o \"$data\" -- \"$@\"; "
        "[ -s \"$data\" ] && perf script -i \"$data\" -F period,ip | "
        "awk '{ print \"0x\" $2, $1 }' >\"$RACEFUZZ_SAMPLES\"",
        rate);
}

static void outsider_cleanup(struct outsider *outsider)
{
    AUTO_CLOSE int fd = outsider->folder ? open(outsider->folder, FOLDER_FLAGS) : -1;
    if (fd >= 0) {
        folder_empty(fd);
        rmdir(outsider->folder);
    }
    free(outsider->folder);
    free(outsider->samples_path);
    VEC_EACH(code, &outsider->codes)
        process_release_code(*code);
    VEC_FREE(&outsider->codes);
    map_free(&outsider->named);
    map_free(&outsider->seen);
    VEC_FREE(&outsider->weights);
}

/* By the name that was given to exec, since a script's process runs its interpreter. */
static bool has_executed(const struct tracee *tracee, const char *path)
{
    Elf64_auxv_t item;
    struct error ignored;
    AUTO_CLOSE int fd = tracee_open(tracee, "auxv", O_RDONLY, &ignored);
    AUTO_FREE char *name = must_strdup(path);
    while (fd >= 0 && read(fd, &item, sizeof item) == sizeof item)
        if (item.a_type == AT_EXECFN)
            return tracee_read(tracee, item.a_un.a_val, name, strlen(path) + 1) &&
                   memcmp(name, path, strlen(path) + 1) == 0;
    return false;
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct outsider *outsider = context;
    if (notice->kind == NOTICE_EXEC && !outsider->pid &&
        has_executed(&notice->task->tracee, outsider->program->path))
        outsider->pid = notice->process->tracee.pid;
    if (!outsider->pid || outsider->has_ended)
        return true;
    if (notice->kind == NOTICE_EXEC && outsider->codes.len < MAX_CODES)
        (*VEC_PUSH(&outsider->codes, notice->process->code))->users++;
    if (notice->kind == NOTICE_PROCESS_END && notice->process->tracee.pid == outsider->pid) {
        struct timing used = timing_of_usage(0, notice->usage);
        outsider->has_ended = true;
        outsider->outcome->status = notice->status;
        outsider->outcome->user_ns = used.user_ns;
        outsider->outcome->system_ns = used.system_ns;
    }
    return true;
}

static site_id site_of_address(const struct outsider *outsider, remote_addr address)
{
    VEC_EACH(code, &outsider->codes) {
        remote_addr original = process_origin(*code, address);
        const struct loaded *loaded = space_module_at(&(*code)->space, original);
        if (loaded)
            return loaded_site(loaded, original);
    }
    return PROFILE_UNKNOWN;
}

static site_id site_of_name(const struct outsider *outsider, const char *name)
{
    AUTO_VEC source_functions found = { 0 };
    VEC_EACH(code, &outsider->codes) {
        VEC_EACH(loaded, &(*code)->space.modules) {
            uint32_t module = loaded->module->index;
            source_map_functions_named(atlas_source(outsider->atlas, site_make(module, 0)), name,
                                       &found);
            if (found.len)
                return site_make(module, found.items[0].start);
        }
    }
    return PROFILE_UNKNOWN;
}

static site_id site_of_place(struct outsider *outsider, const char *place)
{
    char *end;
    remote_addr address = strtoull(place, &end, 16);
    if (strncmp(place, "0x", 2) == 0 && !*end)
        return site_of_address(outsider, address);
    uint64_t *site = map_slot(&outsider->named, atlas_key(0, place));
    return *site = *site ?: site_of_name(outsider, place);
}

static void trim_end(char *text)
{
    for (size_t len = strlen(text); len && strchr(BLANKS, text[len - 1]);)
        text[--len] = '\0';
}

static bool read_line(struct outsider *outsider, char *line, struct error *err)
{
    line += strspn(line, BLANKS);
    trim_end(line);
    if (!*line)
        return true;
    char *number = line + strlen(line), *end;
    while (number > line && !strchr(BLANKS, number[-1]))
        number--;
    double weight = strtod(number, &end);
    if (number == line || *end || !isfinite(weight) || weight < 0)
        return fail(err, "'%s' is not of the form PLACE WEIGHT", excerpt_of(line).text);
    *number = '\0';
    trim_end(line);
    const char *separator = strrchr(line, ';');
    site_id site = site_of_place(outsider, separator ? separator + 1 : line);
    uint64_t *known = map_slot(&outsider->seen, site);
    if (!*known) {
        VEC_PUSH(&outsider->weights, 0);
        *known = outsider->weights.len;
    }
    outsider->weights.items[*known - 1] += weight;
    return true;
}

static bool read_lines(struct outsider *outsider, FILE *file, struct error *err)
{
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    ssize_t len;
    for (uint64_t number = 1; (len = getline(&line, &size, file)) >= 0; number++) {
        size_t mark = strlen(BYTE_ORDER_MARK);
        if (strlen(line) != (size_t)len)
            return fail(err, "$RACEFUZZ_SAMPLES is not UTF-8 text");
        if (!read_line(outsider, line + (strncmp(line, BYTE_ORDER_MARK, mark) ? 0 : mark), err))
            return fail_while(err, "line %" PRIu64 " of $RACEFUZZ_SAMPLES", number);
    }
    return true;
}

static bool read_samples(struct outsider *outsider, struct profile *profile, struct error *err)
{
    FILE *file = fopen(outsider->samples_path, "re");
    if (!file)
        return fail(err, "the profiler's command did not write $RACEFUZZ_SAMPLES");
    bool ok = read_lines(outsider, file, err);
    fclose(file);
    double whole = 0;
    VEC_EACH(weight, &outsider->weights)
        whole += *weight;
    if (!ok || !(whole > 0) || !isfinite(whole))
        return ok && fail(err, "the profiler left no samples in $RACEFUZZ_SAMPLES");
    MAP_EACH(entry, &outsider->seen) {
        double share = outsider->weights.items[entry->value - 1] / whole;
        profile_add_sample(profile, &entry->key, 1,
                           (struct profile_cost){ .running_ns = (uint64_t)(share * WHOLE_NS) });
    }
    return true;
}

static bool make_folder(struct outsider *outsider, struct error *err)
{
    AUTO_FREE char *path = must_format("%s/racefuzz-audit-XXXXXX", os_temporary_folder());
    if (!mkdtemp(path) || !(outsider->folder = realpath(path, NULL)))
        return fail_errno(err, "making the folder %s", path);
    outsider->samples_path = must_format("%s/samples", outsider->folder);
    return true;
}

static void wrap_in_shell(struct target *shell, const struct outsider *outsider,
                          const char *command)
{
    const struct target *program = outsider->program;
    target_copy(shell, program);
    free(shell->path);
    shell->path = must_strdup(SHELL);
    string_list_free(&shell->argv);
    const char *const words[] = { "sh", "-c", command, "sh", program->path };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        VEC_PUSH(&shell->argv, must_strdup(words[i]));
    for (size_t i = 1; i < program->argv.len; i++)
        VEC_PUSH(&shell->argv, must_strdup(program->argv.items[i]));
    VEC_PUSH(&shell->env, must_format("RACEFUZZ_SAMPLES=%s", outsider->samples_path));
}

bool outside_profiler_run(const char *command, struct runner_order order, struct atlas *atlas,
                          struct profile *profile, struct runner_outcome *outcome,
                          struct error *err)
{
    AUTO(outsider_cleanup) struct outsider outsider = { order.target, atlas, .outcome = outcome };
    AUTO(target_free) struct target shell = { 0 };
    struct runner_outcome whole;
    *outcome = (struct runner_outcome){ 0 };
    if (!make_folder(&outsider, err))
        return false;
    wrap_in_shell(&shell, &outsider, command);
    order.target = &shell;
    order.observers[0] = (struct observer){ notify, &outsider };
    if (!runner_run(&order, &whole, err))
        return false;
    outcome->was_cancelled = whole.was_cancelled;
    memcpy(outcome->last_words, whole.last_words, sizeof whole.last_words);
    /* A program that failed is for the caller to judge. */
    if (whole.was_cancelled ||
        (outcome->status && !outsider.program->ok_exit[runner_exit_code(outcome)]))
        return true;
    if (!runner_check_success(&order, &whole, err))
        return fail_while(err, "the profiler's command failed");
    if (!outsider.has_ended)
        return fail(err, "the profiler's command %s; it must run \"$@\" and wait for it",
                    outsider.pid ? "ended before the program" : "did not start the program");
    return read_samples(&outsider, profile, err);
}
