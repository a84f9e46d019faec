/* For deps/patches/numpy/no-dup.patch. */
#define _GNU_SOURCE 1 // NOLINT: the C library's name
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

/* A stream over `descriptor` whose fclose leaves it open. */
FILE *isolet_borrow_descriptor(int descriptor, const char *mode);

static ssize_t read_from(void *descriptor, char *bytes, size_t size)
{
    return read((int)(intptr_t)descriptor, bytes, size);
}

/* The C library takes a short write for a whole one. */
static ssize_t write_to(void *descriptor, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write((int)(intptr_t)descriptor, bytes + done, size - done);
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return (ssize_t)size;
}

static int seek_in(void *descriptor, off_t *offset, int whence)
{
    *offset = lseek((int)(intptr_t)descriptor, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

FILE *isolet_borrow_descriptor(int descriptor, const char *mode)
{
    return fopencookie((void *)(intptr_t)descriptor, mode, // NOLINT(performance-no-int-to-ptr): a cookie
                       (cookie_io_functions_t){.read = read_from, .write = write_to, .seek = seek_in});
}
