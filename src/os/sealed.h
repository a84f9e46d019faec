/* Large files that are mapped rather than read, and end in a checksum of themselves. */
#ifndef ISOLET_OS_SEALED_H
#define ISOLET_OS_SEALED_H

#include "base/buffer.h"

struct sealed {
    int descriptor;
    isolet_bytes bytes; /* without the seal; NULL when not open */
    uint64_t checksum;
};

/* Fails with ISOLET_E_IMAGE, calling the file `what`. */
isolet_status sealed_open(struct sealed *sealed, const char *path, const char *what);
void sealed_close(struct sealed *sealed);

/* Replaces the file by rename, since an edit in place would show through every mapping of it. */
isolet_status sealed_write(const char *path, isolet_bytes bytes);

#endif
