/* Keeps a calibration in the user's cache directory, in a file for each model of processor. */
#include <cpuid.h>
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/profile/calibration.h"

#define FORMAT 1
#define BRAND_LEAF 0x80000002
#define MAX_NS 1e6
#define MAX_FILE_SIZE 65536

void calibration_name_cpu(char *name, size_t size)
{
    unsigned brand[13] = { 0 }, signature = 0, unused;
    for (unsigned *at = brand, i = 0; i < 3; i++, at += 4)
        __get_cpuid(BRAND_LEAF + i, at, at + 1, at + 2, at + 3);
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    char *text = (char *)brand + strspn((char *)brand, " ");
    for (size_t len = strlen(text); len > 0 && text[len - 1] == ' ';)
        text[--len] = '\0';
    for (char *at = text; *at; at++)
        *at = isascii(*at) && isprint(*at) ? *at : '?';
    unsigned family = signature >> 8 & 0xf,
             model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    snprintf(name, size, "%s (family %u, model %u)", text,
             family == 0xf ? family + (signature >> 20 & 0xff) : family, model);
}

/* NULL if the user has no cache directory. The XDG specification ignores relative paths. */
static char *cache_path(const char *cpu)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && *cache == '/';
    if (!has_cache && !(home && *home == '/'))
        return NULL;
    AUTO_FREE char *name = must_alloc(strlen(cpu) + 1, 1);
    for (char *to = name; *cpu; cpu++)
        if (isalnum(*cpu) || (*cpu == ' ' && to > name && to[-1] != '-'))
            *to++ = *cpu == ' ' ? '-' : (char)tolower(*cpu);
    return must_format("%s%s/racefuzz/calibration-%s.json", has_cache ? cache : home,
                       has_cache ? "" : "/.cache", name);
}

json_t *calibration_to_json(const struct calibration *calibration)
{
    json_t *fillers = json_object(), *ranking = json_array();
    for (size_t i = 0; i < FILLER_COUNT; i++)
        json_object_set_new(fillers, filler_name(i), json_real(calibration->filler_ns[i]));
    for (const struct calibrated_style *row = calibration->ranking;
         row < calibration->ranking + CALIBRATION_STYLES; row++)
        json_array_append_new(ranking,
                              json_pack("{ss ss sf sf}", "filler", filler_name(row->style.filler),
                                        "placement", filler_placement_name(row->style.placement),
                                        "error", row->error, "disturbance", row->disturbance));
    return json_pack("{si ss so sf sf so}", "format", FORMAT, "cpu", calibration->cpu, "filler_ns",
                     fillers, "sample_ns", calibration->sample_ns, "stop_ns", calibration->stop_ns,
                     "ranking", ranking);
}

static bool read_ranking(json_t *rows, struct calibration *calibration)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < CALIBRATION_STYLES; i++) {
        struct calibrated_style *row = &calibration->ranking[i];
        const char *filler, *placement;
        if (json_unpack(json_array_get(rows, i), "{ss ss sF sF}", "filler", &filler, "placement",
                        &placement, "error", &row->error, "disturbance", &row->disturbance) < 0 ||
            !filler_find(filler, &row->style.filler) ||
            !filler_find_placement(placement, &row->style.placement))
            return false;
        seen |= 1U << (row->style.filler * PLACEMENT_COUNT + row->style.placement);
    }
    return seen == (1U << CALIBRATION_STYLES) - 1;
}

static bool is_duration(double ns)
{
    return ns >= 0 && ns < MAX_NS;
}

bool calibration_load(struct calibration *calibration)
{
    calibration_name_cpu(calibration->cpu, sizeof calibration->cpu);
    AUTO_FREE char *path = cache_path(calibration->cpu);
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    AUTO_FREE char *text = must_alloc(MAX_FILE_SIZE, 1);
    ssize_t len = fd < 0 ? -1 : read(fd, text, MAX_FILE_SIZE);
    json_auto_t *json = len > 0 ? json_loadb(text, (size_t)len, 0, NULL) : NULL;
    json_t *fillers, *ranking;
    const char *cpu;
    int format;
    if (json_unpack(json, "{si ss so sF sF so}", "format", &format, "cpu", &cpu, "filler_ns",
                    &fillers, "sample_ns", &calibration->sample_ns, "stop_ns",
                    &calibration->stop_ns, "ranking", &ranking) < 0 ||
        format != FORMAT || strcmp(cpu, calibration->cpu) != 0)
        return false;
    for (size_t i = 0; i < FILLER_COUNT; i++) {
        double ns = calibration->filler_ns[i] =
            json_number_value(json_object_get(fillers, filler_name(i)));
        if (!is_duration(ns) || ns < 1 / MAX_NS)
            return false;
    }
    return is_duration(calibration->sample_ns) && is_duration(calibration->stop_ns) &&
           read_ranking(ranking, calibration);
}

char *calibration_save(const struct calibration *calibration)
{
    AUTO_FREE char *path = cache_path(calibration->cpu);
    if (!path)
        return NULL;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    AUTO_FREE char *draft = must_format("%s.XXXXXX", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    json_auto_t *json = calibration_to_json(calibration);
    if (fd >= 0 && json_dumpfd(json, fd, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) == 0 &&
        rename(draft, path) == 0)
        return TAKE_PTR(path);
    if (fd >= 0)
        unlink(draft);
    return NULL;
}

bool calibration_get(struct calibration *calibration, struct error *err)
{
    if (calibration_load(calibration))
        return true;
    if (!calibration_measure(calibration, err))
        return false;
    free(calibration_save(calibration));
    return true;
}
