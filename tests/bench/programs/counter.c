/* A correct program, so that a search of it lasts for its whole budget. */
#include "counter.h"

int main(void)
{
    return counter_run() ? 0 : 1;
}
