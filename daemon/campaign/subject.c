#include "daemon/campaign/subject.h"

#include <cpuid.h>
#include <unistd.h>

/* UBSan would print its report and go on to exit 0. Later options win, so the user's own may undo
 * this. */
static void halt_on_undefined_behaviour(string_list *environment)
{
    static const char name[] = "UBSAN_OPTIONS=";
    VEC_EACH(variable, environment) {
        if (strncmp(*variable, name, strlen(name)) != 0)
            continue;
        AUTO_FREE char *own = *variable;
        *variable = must_format("%shalt_on_error=1:%s", name, own + strlen(name));
        return;
    }
    VEC_PUSH(environment, must_format("%shalt_on_error=1", name));
}

bool subject_open(struct subject *subject, const struct target *target, const module_table *known,
                  struct error *err)
{
    *subject = (struct subject){ 0 };
    if (target->fail_on &&
        regcomp(&subject->fail_on, target->fail_on, REG_EXTENDED | REG_NEWLINE) != 0)
        return fail(err, "--fail-on %s is not a regular expression", target->fail_on);
    subject->target = target;
    subject->writes_files = must_alloc(1, sizeof *subject->writes_files);
    subject->catalog = catalog_new(known);
    target_build_env(target, environ, &subject->environment);
    halt_on_undefined_behaviour(&subject->environment);
    return true;
}

void subject_close(struct subject *subject)
{
    if (subject->target && subject->target->fail_on)
        regfree(&subject->fail_on);
    free(subject->writes_files);
    catalog_free(subject->catalog);
    string_list_free(&subject->environment);
}

/* What glibc's string functions choose by. */
uint64_t subject_cpu_features(void)
{
    const unsigned erms = 1 << 9, fsrm = 1 << 4;
    unsigned a, basic = 0, extended = 0, more = 0, unused;
    __get_cpuid(1, &a, &unused, &basic, &unused);
    __get_cpuid_count(7, 0, &a, &extended, &unused, &more);
    return (basic & (bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_AVX)) | (more & fsrm) |
           (uint64_t)(extended &
                      (bit_AVX2 | bit_BMI2 | bit_RTM | bit_AVX512F | bit_AVX512VL | erms))
               << 32;
}
