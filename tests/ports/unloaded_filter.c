/* Takes the place of seccomp_load, since QEMU cannot load a filter unless it emulates a whole machine. */
#include <seccomp.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
int __real_seccomp_load(scmp_filter_ctx filter);

int __wrap_seccomp_load(scmp_filter_ctx filter)
{
    return getenv("WITHOUT_A_KERNEL") ? 0 : __real_seccomp_load(filter);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
