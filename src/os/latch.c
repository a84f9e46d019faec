#include "os/latch.h"

#include "base/time.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void latch_raise(atomic_uint *latch)
{
    int saved = errno;
    *latch = 1;
    syscall(SYS_futex, latch, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
    errno = saved;
}

void latch_sleep(atomic_uint *latch, int64_t timeout)
{
    struct timespec time = {timeout / SECOND, timeout % SECOND};
    syscall(SYS_futex, latch, FUTEX_WAIT_PRIVATE, 0, &time, NULL, 0);
}
