/* libc's `stat` and `open`, made to answer as Linux does. WASI has no permissions, and libc reports that as
 * mode 000, which `tarfile` and `zipfile` would put in archives that nobody can read once they are unpacked.
 */
#include "guest.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <wasi/api.h>
#include <wasi/libc-nocwd.h>

static mode_t mode_of(__wasi_filetype_t type)
{
    switch (type) {
    case __WASI_FILETYPE_REGULAR_FILE:
        return S_IFREG | 0644;
    case __WASI_FILETYPE_DIRECTORY:
        return S_IFDIR | 0755;
    case __WASI_FILETYPE_SYMBOLIC_LINK:
        return S_IFLNK | 0777;
    case __WASI_FILETYPE_CHARACTER_DEVICE:
        return S_IFCHR | 0666;
    default:
        return 0600;
    }
}

static struct timespec time_of(__wasi_timestamp_t nanoseconds)
{
    const __wasi_timestamp_t second = 1000000000;
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / second),
                             .tv_nsec = (long)(nanoseconds % second)};
}

static int convert(__wasi_errno_t error, const __wasi_filestat_t *file, struct stat *out)
{
    if (error) {
        errno = error;
        return -1;
    }
    *out = (struct stat){.st_dev = file->dev,
                         .st_ino = file->ino,
                         .st_mode = mode_of(file->filetype),
                         .st_nlink = file->nlink,
                         .st_size = (off_t)file->size,
                         .st_atim = time_of(file->atim),
                         .st_mtim = time_of(file->mtim),
                         .st_ctim = time_of(file->ctim)};
    return 0;
}

int fstat(int descriptor, struct stat *out)
{
    __wasi_filestat_t file = {0};
    int status = convert(__wasi_fd_filestat_get(descriptor, &file), &file, out);
    if (descriptor_is_pipe(descriptor))
        out->st_mode |= S_IFIFO;
    return status;
}

/* `stat`, `lstat` and `fstatat` all end here. */
int __wasilibc_nocwd_fstatat(int folder, const char *restrict path, struct stat *restrict out, int flags)
{
    __wasi_filestat_t file = {0};
    __wasi_lookupflags_t lookup = flags & AT_SYMLINK_NOFOLLOW ? 0 : __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW;
    return convert(__wasi_path_filestat_get(folder, lookup, path, &file), &file, out);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
typedef int opener(int folder, const char *path, int flags);
typedef int finder(const char *path, const char **prefix, char **relative, size_t *size, int may_grow);
opener __wrap___wasilibc_nocwd_openat_nomode, __real___wasilibc_nocwd_openat_nomode;
finder __wrap___wasilibc_find_relpath_alloc, __real___wasilibc_find_relpath_alloc;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

/* On Linux, O_RDONLY is 0, so programs leave it out. */
int __wrap___wasilibc_nocwd_openat_nomode(int folder, const char *path, int flags)
{
    return __real___wasilibc_nocwd_openat_nomode(folder, path, flags & O_ACCMODE ? flags : flags | O_RDONLY);
}

/* libc takes an empty path for the working directory. */
int __wrap___wasilibc_find_relpath_alloc(const char *path, const char **prefix, char **relative, size_t *size,
                                         int may_grow)
{
    errno = *path ? errno : ENOENT;
    return *path ? __real___wasilibc_find_relpath_alloc(path, prefix, relative, size, may_grow) : -1;
}
