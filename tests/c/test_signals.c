/* Traps in a host that has its own uses for the fault signals. Each case runs in a child process, since it
 * changes what the whole process shares, and a failure kills. */
#include "puppet.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wasmtime.h>

enum { WRONG_HANDLER = 7, SMALL_ALTERNATE_STACK = 8192, GUARD = 64 << 10 };

static isolet_engine *engine;

/* A script for the puppet, or the instructions of a compiled program. */
static const struct trap {
    int number;
    const char *script, *instructions, *words;
} traps[] = {
    {SIGILL, "trap", NULL, "unreachable"},
    {SIGILL, "recurse", NULL, "stack"},
    {SIGSEGV, "load 0x7000000", NULL, "out of bounds"},
    {SIGILL, NULL, "unreachable", "unreachable"},
    {SIGSEGV, NULL, "(drop (i32.load (i32.const 0x7000000)))", "out of bounds"},
    {SIGFPE, NULL, "(drop (i32.div_u (i32.const 1) (i32.load (i32.const 999))))", "zero"},
};

/* The run has stopped short of its trap, at a tool call or a sleep. */
static isolet_run *start_trapping(const struct trap *trap)
{
    char text[1024];
    if (trap->script) {
        (void)snprintf(text, sizeof text, "call `[\"echo\",[],{}]` 0x1000 99\n%s", trap->script);
        isolet_run *run = started(engine, puppet_options(isolet_text(text)));
        assert_works(answer_call(run, next_event(run, ISOLET_EVENT_CALL).call));
        return run;
    }
    (void)snprintf(text, sizeof text,
                   "(module (import \"wasi_snapshot_preview1\" \"poll_oneoff\""
                   " (func $poll (param i32 i32 i32 i32) (result i32)))"
                   " (memory (export \"memory\") 1) (func (export \"_start\")"
                   " (i32.store (i32.const 16) (i32.const 1)) (i64.store (i32.const 24) (i64.const 20000000))"
                   " (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))) %s))",
                   trap->instructions);
    wasm_byte_vec_t wasm;
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    isolet_run *run = NULL;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    options.module = (isolet_bytes){wasm.data, wasm.size};
    assert_works(isolet_wasm_start(engine, &options, &run));
    wasm_byte_vec_delete(&wasm);
    next_event(run, ISOLET_EVENT_WAIT);
    return run;
}

static void assert_crashes(isolet_run *run, const struct trap *trap)
{
    sigset_t before = {0};
    sigset_t after = {0};
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    for (isolet_event event = {0}; event.type != ISOLET_EVENT_DONE;) {
        assert_works(isolet_run_next(run, &event));
        pthread_sigmask(SIG_BLOCK, NULL, &after);
        assert_memory_equal(&before, &after, sizeof before);
        if (event.type == ISOLET_EVENT_WAIT)
            isolet_run_sleep(run, event.timeout);
    }
    assert_outcome(run, ISOLET_OUTCOME_CRASH, trap->words);
}

static void make_image(const void *unused)
{
    (void)unused;
    assert_works(puppet_make("", ""));
}

/* Returns the child's status. Only children use the library, since under QEMU the child of a process with
 * threads can start none. */
static int in_child(void (*work)(const void *), const void *argument)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(60);
        if (work != make_image)
            engine = puppet_engine(ISOLET_RESTORE_RESET, false);
        work(argument);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

/* ---- What a host may do ---- */

static void give_up(int number)
{
    (void)number;
    _exit(WRONG_HANDLER);
}

static void replace(int number)
{
    (void)signal(number, give_up);
}

static void set_default(int number)
{
    (void)signal(number, SIG_DFL);
}

static void ignore(int number)
{
    (void)signal(number, SIG_IGN);
}

static void replace_and_put_back(int number)
{
    (void)signal(number, signal(number, give_up));
}

static void block(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void disable_alternate_stack(int number)
{
    assert_ok(sigaction(number, &(struct sigaction){.sa_handler = give_up, .sa_flags = SA_ONSTACK}, NULL));
    assert_ok(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

static void shrink_alternate_stack(int number)
{
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + SMALL_ALTERNATE_STACK;
    char *guard = mmap(NULL, GUARD + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ok(mprotect(guard + GUARD, size, PROT_READ | PROT_WRITE));
    disable_alternate_stack(number);
    assert_ok(sigaltstack(&(stack_t){.ss_sp = guard + GUARD, .ss_size = size}, NULL));
}

static void (*const changes[])(int number) = {
    replace,
    set_default,
    ignore,
    replace_and_put_back,
    block,
    disable_alternate_stack,
    shrink_alternate_stack,
};

struct trial {
    const struct trap *trap;
    void (*change)(int number);
};

static void change_during_and_before_a_run(const void *argument)
{
    const struct trial *trial = argument;
    isolet_run *run = start_trapping(trial->trap);
    trial->change(trial->trap->number);
    assert_crashes(run, trial->trap);
    trial->change(trial->trap->number);
    assert_crashes(start_trapping(trial->trap), trial->trap);
}

static void every_trap_is_a_crash_after_every_change(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(traps); i++) {
        for (size_t j = 0; j < COUNT_OF(changes); j++) {
            int status = in_child(change_during_and_before_a_run, &(struct trial){&traps[i], changes[j]});
            if (status)
                fail_msg("trap %zu after change %zu ended the host with status %#x", i, j, status);
        }
    }
}

/* ---- While the guest runs ---- */

static void *replace_and_wait(void *run)
{
    struct sigaction now = {.sa_handler = give_up};
    for (int round = 0; round < 5; round++) {
        replace(SIGSEGV);
        do
            sigaction(SIGSEGV, NULL, &now);
        while (now.sa_handler == give_up && usleep(1000) == 0);
    }
    isolet_run_cancel(run);
    return NULL;
}

static void spin_while_a_thread_replaces(const void *unused)
{
    (void)unused;
    pthread_t other;
    isolet_event event;
    isolet_run_options options = puppet_options(LITERAL("spin"));
    options.slice = 1000;
    isolet_run *run = started(engine, options);
    assert_ok(pthread_create(&other, NULL, replace_and_wait, run));
    assert_works(isolet_run_next(run, &event));
    assert_int_equal(isolet_run_result(run)->outcome, ISOLET_OUTCOME_CANCELLED);
}

static void another_threads_handler_is_noticed_within_one_long_slice(void **state)
{
    (void)state;
    assert_ok(in_child(spin_while_a_thread_replaces, NULL));
}

/* ---- The host's own faults ---- */

static volatile char *locked;
static volatile int unlocked, passed_on;
static struct sigaction before_passing;

static void unlock(int number, siginfo_t *info, void *context)
{
    (void)context;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    if (info->si_addr != locked || !sigismember(&mask, number) || !sigismember(&mask, SIGUSR2))
        _exit(WRONG_HANDLER);
    mprotect((void *)locked, 1, PROT_READ | PROT_WRITE);
    unlocked++;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    passed_on++;
    before_passing.sa_sigaction(number, info, context);
}

static void install_unlock(unsigned flags)
{
    struct sigaction action = {.sa_sigaction = unlock, .sa_flags = (int)(SA_SIGINFO | flags)};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(SIGSEGV, &action, NULL);
    locked = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int64_t fault(void *unused)
{
    (void)unused;
    mprotect((void *)locked, 1, PROT_NONE);
    *locked = 1;
    return 1;
}

static void trap_then_fault(void)
{
    int before = unlocked;
    assert_outcome(puppet_run(engine, "load 0x7000000"), ISOLET_OUTCOME_CRASH, "out of bounds");
    assert_int_equal(unlocked, before);
    fault(NULL);
    assert_int_equal(unlocked, before + 1);
}

/* As a garbage collector or a virtual machine does. */
static void fault_and_recover(const void *unused)
{
    (void)unused;
    install_unlock(0);
    for (int round = 1; round <= 40; round++) {
        trap_then_fault();
        sigaction(SIGSEGV, NULL, &before_passing);
        struct sigaction passing = before_passing;
        passing.sa_sigaction = pass_on;
        sigaction(SIGSEGV, &passing, NULL);
        trap_then_fault();
        sigaction(SIGSEGV, &before_passing, NULL);
        assert_int_equal(passed_on, round);
    }
    /* The clock is the host's code, called while a guest runs. */
    isolet_run_options options = puppet_options(LITERAL("clock 0 0x1000\nload 0x7000000"));
    options.clock = fault;
    assert_outcome(finished(started(engine, options)), ISOLET_OUTCOME_CRASH, "out of bounds");
    assert_true(unlocked > 80);
}

static void the_hosts_faults_reach_its_handlers_in_order(void **state)
{
    (void)state;
    assert_ok(in_child(fault_and_recover, NULL));
}

static void use_up_a_handler(const void *unused)
{
    (void)unused;
    struct sigaction now;
    install_unlock(SA_RESETHAND);
    trap_then_fault();
    sigaction(SIGSEGV, NULL, &now);
    assert_true(now.sa_handler == SIG_DFL);
    assert_outcome(puppet_run(engine, "load 0x7000000"), ISOLET_OUTCOME_CRASH, "out of bounds");
}

static void a_trap_does_not_use_up_a_handler_that_is_for_one_fault(void **state)
{
    (void)state;
    assert_ok(in_child(use_up_a_handler, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_trap_is_a_crash_after_every_change),
        cmocka_unit_test(another_threads_handler_is_noticed_within_one_long_slice),
        cmocka_unit_test(the_hosts_faults_reach_its_handlers_in_order),
        cmocka_unit_test(a_trap_does_not_use_up_a_handler_that_is_for_one_fault),
    };
    puppet_path();
    return in_child(make_image, NULL) ?: cmocka_run_group_tests(tests, NULL, NULL);
}
