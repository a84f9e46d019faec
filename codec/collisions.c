/* Numbers hash predictably, so keys can be chosen to make building a set or a dict take quadratic time:
 * with equal hashes, or with different ones that probe the same slots. One resize can be that slow and
 * cannot be interrupted, so the work is counted beforehand, on a model of CPython's tables. */
#include "internal.h"

enum {
    WORK_PER_KEY = 64,
    FIRST_SIZE = 8,
    PERTURB_SHIFT = 5,
    SET_LINEAR_PROBES = 9,
    SET_FAST_GROWTH_MAX = 50000,
};

struct model {
    const struct key *keys;
    bool is_set;
    uint32_t *slots; /* a key's index plus one, or 0 */
    size_t size;
    uint64_t allowance;
};

static int spend(struct model *model, uint64_t work)
{
    if (work <= model->allowance) {
        model->allowance -= work;
        return 0;
    }
    PyErr_Format(PyExc_ValueError, "refused a %s whose keys' hashes collide", model->is_set ? "set" : "dict");
    return -1;
}

static uint64_t comparison_work(const struct key *one, const struct key *other)
{
    uint64_t weight = one->weight > other->weight ? one->weight : other->weight;
    return one->costly || other->costly ? weight * weight : weight;
}

/* A key that is new is compared with those of its hash; one that moves to a larger table is not. */
static int insert(struct model *model, uint32_t entry, bool is_new)
{
    const struct key *key = &model->keys[entry - 1];
    size_t mask = model->size - 1;
    size_t perturb = (size_t)key->hash;
    for (size_t start = perturb & mask;; start = (start * 5 + perturb + 1) & mask) {
        size_t last = model->is_set && start + SET_LINEAR_PROBES <= mask ? start + SET_LINEAR_PROBES : start;
        uint64_t work = 1;
        size_t slot = start;
        for (; slot <= last && model->slots[slot]; slot++) {
            const struct key *other = &model->keys[model->slots[slot] - 1];
            if (is_new && other->hash == key->hash)
                work += comparison_work(key, other);
        }
        if (spend(model, work) < 0)
            return -1;
        if (slot <= last) {
            model->slots[slot] = entry;
            return 0;
        }
        perturb >>= PERTURB_SHIFT;
    }
}

/* A set moves its keys in the order of their slots, and a dict in the order of their insertion. */
static int resize(struct model *model, size_t size, uint32_t used)
{
    struct model old = *model;
    model->size = size;
    model->slots = PyMem_Calloc(size, sizeof *model->slots);
    int status = model->slots ? 0 : -1;
    if (status < 0)
        PyErr_NoMemory();
    for (size_t i = 0; status == 0 && i < (model->is_set ? old.size : used); i++) {
        uint32_t entry = model->is_set ? old.slots[i] : (uint32_t)i + 1;
        if (entry)
            status = insert(model, entry, false);
    }
    PyMem_Free(old.slots);
    return status;
}

static int add_to_dict(struct model *model, uint32_t entry)
{
    if (entry > model->size * 2 / 3 && resize(model, model->size * 2, entry - 1) < 0)
        return -1;
    return insert(model, entry, true);
}

static int add_to_set(struct model *model, uint32_t entry)
{
    if (insert(model, entry, true) < 0)
        return -1;
    if ((uint64_t)entry * 5 < ((uint64_t)model->size - 1) * 3)
        return 0;
    size_t size = model->size;
    while (size <= (size_t)entry * (entry > SET_FAST_GROWTH_MAX ? 2 : 4))
        size *= 2;
    return resize(model, size, entry);
}

int codec_check_collisions(const struct key *keys, size_t count, bool is_set, uint64_t *slack)
{
    struct model model = {
        .keys = keys, .is_set = is_set, .allowance = *slack + (uint64_t)count * WORK_PER_KEY};
    int status = resize(&model, FIRST_SIZE, 0);
    for (uint32_t entry = 1; status == 0 && entry <= count; entry++)
        status = is_set ? add_to_set(&model, entry) : add_to_dict(&model, entry);
    PyMem_Free(model.slots);
    if (model.allowance < *slack)
        *slack = model.allowance;
    return status;
}
