/* The cache of the Python guest's native code. A file of code is named after the module's digest, the version
 * of the polls and the build of Wasmtime. We look in the installation, then in the user's cache, and compile
 * only if neither has one that this processor can run. */
#include "wasm/code.h"

#include "base/base.h"
#include "os/home.h"
#include "wasm/nans.h"
#include "wasm/rewrite.h"
#include "wasm/walk.h"

#include <stdio.h>
#include <unistd.h>

#ifdef __x86_64__
#define HAS_NANS_OF_X86 true
#else
#define HAS_NANS_OF_X86 false
#endif

enum { NAME_SIZE = 64, NAME_DIGEST_BYTES = 16 };

isolet_status check_wasmtime(wasmtime_error_t *error, isolet_status status, const char *what)
{
    if (!error)
        return ISOLET_OK;
    wasm_name_t message;
    wasmtime_error_message(error, &message);
    error_set("%s: %.*s", what, (int)message.size, message.data);
    wasm_byte_vec_delete(&message);
    wasmtime_error_delete(error);
    return status;
}

/* Code for a fixed, common level of processor can be shipped; the build machine's own level could not. */
static void choose_processor(wasm_config_t *config)
{
#ifdef __x86_64__
    static const char *const flags[] = {"has_sse3",   "has_ssse3", "has_sse41", "has_sse42",
                                        "has_popcnt", "has_avx",   "has_avx2",  "has_fma",
                                        "has_bmi1",   "has_bmi2",  "has_lzcnt"};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("fma"))
        return;
    if (check_wasmtime(wasmtime_config_target_set(config, "x86_64-unknown-linux-gnu"), ISOLET_E_SYSTEM,
                       "target"))
        return;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        wasmtime_config_cranelift_flag_enable(config, flags[i]);
#elif defined __aarch64__ && defined __linux__
    (void)check_wasmtime(wasmtime_config_target_set(config, "aarch64-unknown-linux-gnu"), ISOLET_E_SYSTEM,
                         "target");
#else
    (void)config;
#endif
}

void code_configure(wasm_config_t *config, isolet_bytes module)
{
    bool has_exceptions = module_has_exceptions(module);
    choose_processor(config);
#if !defined STOCK_WASMTIME && defined __x86_64__
    /* See docs/wasmtime.md. The register is safe only while a store has one instance, and only
     * without exceptions: a catch does not restore it, so the guest would then address the host's memory. */
    if (!has_exceptions)
        wasmtime_config_cranelift_flag_enable(config, "enable_pinned_reg");
    wasmtime_config_cranelift_flag_enable(config, "regalloc_checker");
#endif
    wasmtime_config_wasm_branch_hinting_set(config, true);
    /* No guest of ours uses these, but a replay must not depend on the processor if one does. */
    wasmtime_config_wasm_relaxed_simd_deterministic_set(config, true);
    /* Clang has already moved out of loops what is worth a register. */
    wasmtime_config_cranelift_flag_set(config, "enable_licm", "false");
    /* The pass that adds polls cannot read typed references. */
    wasmtime_config_wasm_function_references_set(config, false);
    /* Objects would let an instance hold state outside its slot. An exception is in the collector's heap too,
     * but only the stack can refer to it, so none can be reached once a call has returned. */
    wasmtime_config_wasm_gc_set(config, false);
    wasmtime_config_wasm_exceptions_set(config, has_exceptions);
    wasmtime_config_gc_support_set(config, has_exceptions);
}

static void code_name(const struct sha256 *digest, char name[NAME_SIZE])
{
    char hex[2 * NAME_DIGEST_BYTES + 1];
    hex_encode(hex, digest->bytes, NAME_DIGEST_BYTES);
    (void)snprintf(name, NAME_SIZE, "%s-" POLLS_VERSION "-" WASMTIME_BUILD ".code", hex);
}

static isolet_status read_code(wasm_engine_t *engine, const char *path, wasmtime_module_t **out)
{
    struct sealed file;
    TRY(sealed_open(&file, path, "the compiled guest"));
    sealed_close(&file);
    return check_wasmtime(wasmtime_module_deserialize_file(engine, path, out), ISOLET_E_IMAGE, path);
}

static isolet_status write_code(wasmtime_module_t *module, const char *path)
{
    wasm_byte_vec_t code;
    TRY(check_wasmtime(wasmtime_module_serialize(module, &code), ISOLET_E_SYSTEM,
                       "cannot save compiled code"));
    isolet_status status = sealed_write(path, (isolet_bytes){code.data, code.size});
    wasm_byte_vec_delete(&code);
    return status;
}

static void give_notice(const isolet_engine_options *options, const char *message)
{
    if (options->notice)
        options->notice(options->notice_context, message);
    else
        (void)fprintf(stderr, "isolet: %s\n", message);
}

/* The code is cached under the digest, so a false one would put this module in the place of another. */
static isolet_status compile_guest(wasm_engine_t *engine, isolet_bytes module, const struct sha256 *digest,
                                   wasmtime_module_t **out)
{
    struct sha256 actual = sha256_of(module);
    if (memcmp(&actual, digest, sizeof actual) != 0)
        return fail(ISOLET_E_IMAGE, "the image's module does not match its digest");
    /* A module that is valid before the polls' memory and import are added cannot name them. */
    TRY(check_wasmtime(wasmtime_module_validate(engine, (const uint8_t *)module.data, module.size),
                       ISOLET_E_IMAGE, "cannot compile the guest"));
    struct buffer polled = TRUSTED_BUFFER;
    struct buffer settled = TRUSTED_BUFFER;
    isolet_status status = HAS_NANS_OF_X86 ? polls_insert(module, &polled)
                                           : nans_settle(module, &settled) ?: polls_insert(buffer_bytes(&settled), &polled);
    buffer_clear(&settled);
    if (status == ISOLET_OK)
        status = check_wasmtime(wasmtime_module_new(engine, (const uint8_t *)polled.data, polled.size, out),
                                ISOLET_E_IMAGE, "cannot compile the guest");
    buffer_clear(&polled);
    return status;
}

isolet_status code_load(wasm_engine_t *engine, isolet_bytes module, const struct sha256 *digest,
                        const isolet_engine_options *options, char path[PATH_MAX], wasmtime_module_t **out)
{
    char name[NAME_SIZE];
    code_name(digest, name);
    isolet_status installed = home_path(name, path) ?: read_code(engine, path, out);
    if (installed == ISOLET_OK || installed == ISOLET_E_NOMEM)
        return installed;
    /* Code that is there but was refused is worth a word. That there is none is the usual case. */
    char message[512] = "compiling the guest for this machine, which takes some seconds";
    if (access(path, F_OK) == 0)
        (void)snprintf(message + strlen(message), sizeof message - strlen(message), " (%.400s)",
                       error_last());
    bool can_cache = home_cache_path(name, path);
    if (can_cache && read_code(engine, path, out) == ISOLET_OK)
        return ISOLET_OK;
    give_notice(options, message);
    TRY(compile_guest(engine, module, digest, out));
    if (can_cache && write_code(*out, path) == ISOLET_OK)
        return ISOLET_OK;
    *path = '\0';
    give_notice(options, "the compiled guest cannot be cached; set ISOLET_CACHE to a folder of your own");
    return ISOLET_OK;
}

isolet_status code_install(wasmtime_module_t *module, const struct sha256 *digest, const char *folder)
{
    char name[NAME_SIZE];
    char path[PATH_MAX];
    code_name(digest, name);
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
        return fail(ISOLET_E_ARGUMENT, "the path %s is too long", folder);
    return write_code(module, path);
}
