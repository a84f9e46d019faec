/* Reads and writes image files. A file has a header, the module and its data segments, the archive, and the
 * snapshot. The last two start on page boundaries, so that a slot can map the snapshot from the file. */
#include "memory/image.h"

#include "base/base.h"

#define MAGIC "isolet image"

/* Raise it with any change to this layout or to the guest ABI. */
enum { FORMAT = 1 };

static const uint8_t zero_page[PAGE] __attribute__((aligned(PAGE)));

const uint8_t *image_page(const struct image *image, uint64_t offset)
{
    uint64_t within = offset - image->snapshot_start;
    return within < image->snapshot.size ? (const uint8_t *)image->snapshot.data + within : zero_page;
}

static size_t padding_after(size_t size)
{
    return -size % PAGE;
}

static bool is_memory_size(uint64_t size)
{
    return size && size <= GUEST_MEMORY_MAX && size % WASM_PAGE == 0;
}

isolet_status image_parse(struct image *image, isolet_bytes bytes)
{
    struct reader reader = {bytes, false};
    if (!bytes_equal(reader_field(&reader), LITERAL(MAGIC)))
        return fail(ISOLET_E_IMAGE, "it is not an image");
    if (reader_number(&reader) != FORMAT)
        return fail(ISOLET_E_IMAGE, "it was made by another release of Isolet; make it again");
    image->python_version = reader_string(&reader);
    image->module_memory = reader_number(&reader);
    image->memory_size = reader_number(&reader);
    image->snapshot_start = reader_number(&reader);
    isolet_bytes digest = reader_take(&reader, sizeof image->module_digest);
    memcpy(image->module_digest.bytes, digest.data, digest.size);
    image->module = reader_field(&reader);
    image->data = reader_field(&reader);
    size_t archive_size = reader_number(&reader);
    reader_take(&reader, padding_after(bytes.size - reader.rest.size));
    image->archive = reader_take(&reader, archive_size);
    reader_take(&reader, padding_after(archive_size));
    image->snapshot = reader.rest;
    if (reader.failed || !is_memory_size(image->memory_size) || !is_memory_size(image->module_memory) ||
        image->module_memory > image->memory_size || image->snapshot_start % PAGE ||
        image->snapshot.size % PAGE || image->snapshot_start > image->memory_size ||
        image->snapshot.size > image->memory_size - image->snapshot_start)
        return fail(ISOLET_E_IMAGE, "its parts do not fit together");
    return ISOLET_OK;
}

isolet_status image_open(struct image *image, const char *path)
{
    TRY(sealed_open(&image->file, path, "the image"));
    if (image_parse(image, image->file.bytes) == ISOLET_OK)
        return ISOLET_OK;
    image_close(image);
    return fail(ISOLET_E_IMAGE, "cannot use the image %s: %s", path, error_last());
}

/* Where the kernel's pages are larger than the file's, the snapshot is copied to where they fit. */
isolet_status image_prepare_view(struct image *image)
{
    size_t page = os_page_size();
    size_t lead = image->snapshot_start % page;
    size_t size = (lead + image->snapshot.size + page - 1) / page * page;
    image->view = (struct os_view){image->snapshot_start - lead, size, image->file.descriptor,
                                   image->snapshot.data - image->file.bytes.data};
    if (page == PAGE || size == 0)
        return ISOLET_OK;
    image->view.offset = 0;
    image->view.descriptor = os_memory_file(size, NULL);
    image->has_own_view = image->view.descriptor >= 0;
    for (size_t done = 0; done < image->snapshot.size;) {
        ssize_t wrote = image->has_own_view ? pwrite(image->view.descriptor, image->snapshot.data + done,
                                                     image->snapshot.size - done, (off_t)(lead + done))
                                            : -1;
        if (wrote <= 0)
            return fail(ISOLET_E_NOMEM, "cannot copy the image for this kernel's large pages: %m");
        done += (size_t)wrote;
    }
    return ISOLET_OK;
}

void image_close(struct image *image)
{
    if (image->has_own_view)
        close(image->view.descriptor);
    image->has_own_view = false;
    sealed_close(&image->file);
}

isolet_status image_write(const struct image *image, isolet_bytes memory, const char *path)
{
    size_t start = 0;
    size_t end = memory.size;
    while (start < end && memcmp(memory.data + start, zero_page, PAGE) == 0)
        start += PAGE;
    while (start < end && memcmp(memory.data + end - PAGE, zero_page, PAGE) == 0)
        end -= PAGE;

    struct buffer file = TRUSTED_BUFFER;
    buffer_put_field(&file, LITERAL(MAGIC));
    buffer_put_number(&file, FORMAT);
    buffer_put_string(&file, image->python_version);
    buffer_put_number(&file, image->module_memory);
    buffer_put_number(&file, memory.size);
    buffer_put_number(&file, start);
    buffer_put(&file, &image->module_digest, sizeof image->module_digest);
    buffer_put_field(&file, image->module);
    buffer_put_field(&file, image->data);
    buffer_put_number(&file, image->archive.size);
    buffer_put(&file, zero_page, padding_after(file.size));
    buffer_put_bytes(&file, image->archive);
    buffer_put(&file, zero_page, padding_after(file.size));
    buffer_put(&file, memory.data + start, end - start);
    isolet_status status = buffer_check(&file, "the image");
    if (status == ISOLET_OK)
        status = sealed_write(path, buffer_bytes(&file));
    buffer_clear(&file);
    return status;
}
