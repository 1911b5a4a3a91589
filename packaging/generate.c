#include "packaging/generate.h"

static const struct {
    const char *file;
    void (*write)(FILE *out);
} products[] = {
    { "racefuzz.1", generate_man_page },
    { "racefuzz.bash", generate_bash_completion },
    { "_racefuzz", generate_zsh_completion },
};

/* Writes them all into the current directory. */
int main(void)
{
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        FILE *out = fopen(products[i].file, "we");
        if (out)
            products[i].write(out);
        if (!out || ferror(out) | fclose(out)) {
            perror(products[i].file);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
