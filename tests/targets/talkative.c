/* Prints its environment and arguments, and may then lose an update. Its last words are the value
 * of $LAST_WORDS, or else its last argument. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int counter;

static void *add_one(void *unused)
{
    int seen = counter;
    counter = seen + 1; /* the racing line */
    return unused;
}

int main(int argc, char **argv)
{
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
    for (int i = 0; i < argc; i++)
        puts(argv[i]);
    pthread_t other;
    pthread_create(&other, NULL, add_one, NULL);
    add_one(NULL);
    pthread_join(other, NULL);
    if (counter == 2)
        return 0;
    fflush(stdout);
    fprintf(stderr, "lost: %s\n", getenv("LAST_WORDS") ?: argv[argc - 1]);
    abort();
}
