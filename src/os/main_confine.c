/* isolet-confine SECONDS BYTES PROGRAM [ARGUMENT]...
 * Runs a program that is to read hostile input, as CONFINE_CHECKER, with that much CPU time and memory. */
#include "os/confine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static isolet_status set_limit(int resource, const char *amount)
{
    rlim_t most = strtoull(amount, NULL, 10);
    return setrlimit(resource, &(struct rlimit){most, most}) == 0
               ? ISOLET_OK
               : fail(ISOLET_E_SYSTEM, "cannot set a limit: %m");
}

static isolet_status start(int count, char **arguments)
{
    const char *layers = NULL;
    if (count < 4)
        return fail(ISOLET_E_ARGUMENT, "usage: isolet-confine SECONDS BYTES PROGRAM [ARGUMENT]...");
    TRY(set_limit(RLIMIT_CPU, arguments[1]) ?: set_limit(RLIMIT_DATA, arguments[2]));
    TRY(confine(CONFINE_CHECKER, arguments[3], &layers));
    execv(arguments[3], arguments + 3);
    return fail(ISOLET_E_SYSTEM, "cannot start %s: %m", arguments[3]);
}

int main(int count, char **arguments)
{
    enum { CANNOT_CONFINE = 125 };
    start(count, arguments);
    (void)fprintf(stderr, "isolet-confine: %s\n", error_last());
    return CANNOT_CONFINE;
}
