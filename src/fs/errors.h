/* The error numbers that a guest sees, which are WASI's. */
#ifndef ISOLET_FS_ERRORS_H
#define ISOLET_FS_ERRORS_H

enum guest_error {
    GUEST_OK = 0,
    GUEST_EBADF = 8,
    GUEST_EBUSY = 10,
    GUEST_EEXIST = 20,
    GUEST_EFAULT = 21,
    GUEST_EFBIG = 22,
    GUEST_EILSEQ = 25,
    GUEST_EINVAL = 28,
    GUEST_EIO = 29,
    GUEST_EISDIR = 31,
    GUEST_ELOOP = 32,
    GUEST_EMFILE = 33,
    GUEST_ENAMETOOLONG = 37,
    GUEST_ENODEV = 43,
    GUEST_ENOENT = 44,
    GUEST_ENOMEM = 48,
    GUEST_ENOSPC = 51,
    GUEST_ENOSYS = 52,
    GUEST_ENOTDIR = 54,
    GUEST_ENOTEMPTY = 55,
    GUEST_ENOTSOCK = 57,
    GUEST_ENOTSUP = 58,
    GUEST_EPERM = 63,
    GUEST_EROFS = 69,
    GUEST_ESPIPE = 70,
    GUEST_EXDEV = 75,
    GUEST_ENOTCAPABLE = 76,
};

/* Returns from the calling function unless `call` gives GUEST_OK. */
#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        enum guest_error checked_ = (call);                                                                  \
        if (checked_ != GUEST_OK)                                                                            \
            return checked_;                                                                                 \
    } while (0)

#endif
