/* An OpenMP loop whose sum lacks its reduction clause, so an update can be lost. */
#include <assert.h>

#define TERMS 16

static volatile int sum;

int main(void)
{
#pragma omp parallel for
    for (int i = 1; i <= TERMS; i++) {
#ifdef FIXED
#pragma omp critical
#endif
        sum = sum + i; /* RACE */
    }
    assert(sum == TERMS * (TERMS + 1) / 2);
    return 0;
}
