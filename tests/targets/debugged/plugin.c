/* A library for jobs.c to load. */
_Thread_local int plugin_total = 7;

int plugin_add(int amount);

int plugin_add(int amount)
{
    plugin_total += amount;
    return plugin_total; /* ADDED */
}
