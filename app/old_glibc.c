/* A static libevent refers to these two, which came with glibc 2.36. With them here, the wheel that is built
 * on such a system runs on glibc 2.34 too: Ubuntu 22.04, RHEL 9 and Amazon Linux 2023. */

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { ENTROPY_MAX = 256 };

void arc4random_buf(void *buffer, size_t size)
{
    for (size_t done = 0; done < size; done += ENTROPY_MAX) {
        if (getentropy((char *)buffer + done, size - done < ENTROPY_MAX ? size - done : ENTROPY_MAX) != 0)
            abort();
    }
}

uint32_t arc4random(void)
{
    uint32_t value;
    arc4random_buf(&value, sizeof value);
    return value;
}
