/* Gives a request to an instance in this process. That takes several calls of its exports: `alloc`, and then
 * the entry. A first turn comes in two parts, and the first goes to `prepare`, unless the memo knows what
 * that will do. Any of the calls may be interrupted, so each is begun when the one before has returned. */
#include "memory/memo.h"
#include "memory/pool.h"

static isolet_bytes part_of(const struct delivery *delivery)
{
    isolet_bytes all = buffer_bytes(&delivery->request);
    return delivery->is_preparing ? (isolet_bytes){all.data, delivery->split}
                                  : (isolet_bytes){all.data + delivery->split, all.size - delivery->split};
}

static void enter(struct instance *instance, uint32_t pointer)
{
    struct delivery *delivery = &instance->delivery;
    uint32_t size = (uint32_t)part_of(delivery).size;
    instance_call(instance, delivery->is_preparing ? EXPORT_PREPARE : delivery->entry, pointer, size);
    if (delivery->is_preparing)
        return;
    instance->request_at = pointer;
    buffer_clear(&delivery->request);
}

static void begin_part(struct instance *instance)
{
    size_t size = part_of(&instance->delivery).size;
    if (size)
        instance_call(instance, EXPORT_ALLOC, (uint32_t)size, 0);
    else
        enter(instance, 0);
}

void delivery_begin(struct instance *instance, enum guest_export entry, struct buffer *request, size_t split)
{
    struct delivery *delivery = &instance->delivery;
    *delivery = (struct delivery){.request = *request, .entry = entry, .split = split, .is_preparing = split};
    *request = BUFFER(request->ceiling);
    enum memo_verdict verdict = split && instance->is_image
                                    ? memo_recall(instance->memo, part_of(delivery), &instance->slot)
                                    : MEMO_PASSES;
    delivery->is_preparing = split && verdict != MEMO_RECALLED;
    delivery->is_wanted = verdict == MEMO_WANTS;
    instance->isolate.contacts = 0;
    begin_part(instance);
}

/* Makes up the result of an entry that cannot be called. */
static void fail_entry(struct instance *instance, bool lacks_room)
{
    bool executes = instance->delivery.entry == EXPORT_EXECUTE;
    wasmtime_valkind_t kind = executes ? WASMTIME_I64 : WASMTIME_I32;
    instance->isolate.result =
        (wasmtime_val_t){.kind = lacks_room ? kind : WASMTIME_F32, .of.i64 = !executes};
    instance->request_at = 0;
    buffer_clear(&instance->delivery.request);
}

bool delivery_go_on(struct instance *instance)
{
    struct delivery *delivery = &instance->delivery;
    struct isolate *isolate = &instance->isolate;
    isolet_bytes part = part_of(delivery);
    if (instance->calling == EXPORT_PREPARE) {
        if (delivery->is_wanted && !isolate->contacts)
            memo_keep(instance->memo, part, &instance->slot);
        delivery->is_preparing = false;
        begin_part(instance);
        return true;
    }
    if (instance->calling != EXPORT_ALLOC)
        return false;
    uint32_t pointer = (uint32_t)isolate->result.of.i32;
    bool is_i32 = isolate->result.kind == WASMTIME_I32;
    bool is_written = is_i32 && pointer && isolate_write(isolate, pointer, part.data, part.size);
    if (is_written)
        enter(instance, pointer);
    else
        fail_entry(instance, is_i32 && !pointer);
    return is_written;
}
