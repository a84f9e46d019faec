;; A guest that does whatever its source says, right or wrong. puppet.c writes that source: the address of a list
;; of steps, then text, then the steps. Each is five i32: its number, and arguments.
(module
  (import "spine" "call" (func $call (param i32 i32 i32 i32) (result i32)))
  (import "spine" "start" (func $start (param i32 i32) (result i32)))
  (import "spine" "wait" (func $wait (param i64 i32) (result i32)))
  (import "spine" "take" (func $take (param i32 i32 i32) (result i32)))
  (import "spine" "drop" (func $drop (param i32) (result i32)))
  (import "spine" "seed" (func $seed (param i32) (result i32)))
  (import "spine" "hint" (func $hint (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))
  (memory (export "memory") 256 32768)
  (global $stack (mut i32) (i32.const 0))
  (data (i32.const 0) "\00\00\01\00") ;; what alloc returns; 16 to 31 are for scratch
  (data (i32.const 32) "[{},\"done\"]")
  (data (i32.const 0x30000) "a page of the image")

  (func (export "_initialize"))
  (func (export "init") (result i32) (i32.const 0))
  (func (export "alloc") (param $size i32) (result i32)
    (select (i32.load (i32.const 0)) (i32.const 0) (i32.le_u (local.get $size) (i32.const 0x10000))))
  (func (export "release") (param i32))
  (func (export "prefix_begin") (param i32 i32) (result i32) (i32.const 0))
  (func (export "prefix_feed") (param i32 i32) (result i32) (i32.const 0))

  (func $after_nul (param $at i32) (result i32)
    (loop $next
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $next (i32.load8_u (i32.sub (local.get $at) (i32.const 1)))))
    (local.get $at))

  (func $write (param $descriptor i32) (param $at i32) (param $size i32) (result i32)
    (i32.store (i32.const 16) (local.get $at))
    (i32.store (i32.const 20) (local.get $size))
    (call $fd_write (local.get $descriptor) (i32.const 16) (i32.const 1) (i32.const 24)))

  (func $scatter (param $at i32) (param $stride i32) (param $count i32)
    (loop $next
      (i32.store8 (local.get $at) (i32.const 0xee))
      (local.set $at (i32.add (local.get $at) (local.get $stride)))
      (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))

  (func $recurse (call $recurse) (call $recurse))

  (func $perform (param $step i32) (param $a i32) (param $b i32) (param $c i32) (param $d i32) (result i32)
    block $trap block $recurse block $spin block $exit block $scatter block $grow block $load block $store
    block $random block $clock block $open block $write block $hint block $seed block $drop block $take
    block $wait block $start block $call
      (br_table $trap $trap $call $start $wait $take $drop $seed $hint $write $open $clock $random $store $load
                $grow $scatter $exit $spin $recurse $trap (local.get $step))
    end (return (call $call (local.get $a) (local.get $b) (local.get $c) (local.get $d)))
    end (return (call $start (local.get $a) (local.get $b)))
    end (return (call $wait (i64.shl (i64.extend_i32_s (local.get $a)) (i64.extend_i32_u (local.get $c)))
                            (local.get $b)))
    end (return (call $take (local.get $a) (local.get $b) (local.get $c)))
    end (return (call $drop (local.get $a)))
    end (return (call $seed (local.get $a)))
    end (return (call $hint (local.get $a)))
    end (return (call $write (local.get $a) (local.get $b) (local.get $c)))
    end (return (call $path_open (i32.const 3) (i32.const 1) (local.get $a) (local.get $b) (local.get $c)
                                 (i64.const 0x42) (i64.const 0) (i32.const 0) (i32.const 24)))
    end (return (call $clock_time_get (local.get $a) (i64.const 1) (local.get $b)))
    end (return (call $random_get (local.get $a) (local.get $b)))
    end (i32.store (local.get $a) (local.get $b)) (return (i32.const 0))
    end (return (i32.load (local.get $a)))
    end (return (memory.grow (local.get $a)))
    end (call $scatter (local.get $a) (local.get $b) (local.get $c)) (return (i32.const 0))
    end (call $proc_exit (local.get $a)) unreachable
    end (loop $again (br $again))
    end (call $recurse)
    end unreachable)

  ;; Step 0 ends the list, and step 1 gives its own reply. Every other step's result goes to stderr.
  (func $execute (param $request i32) (param $size i32) (result i64) (local $at i32)
    (memory.copy (i32.const 0x20000) (call $after_nul (call $after_nul (local.get $request))) (local.get $size))
    (local.set $at (i32.load (i32.const 0x20000)))
    (loop $next
      (if (i32.eqz (i32.load (local.get $at))) (then (return (i64.const 0x0000000b_00000020))))
      (if (i32.eq (i32.load (local.get $at)) (i32.const 1)) (then (return (i64.load offset=4 (local.get $at)))))
      (i32.store (i32.const 28)
        (call $perform (i32.load (local.get $at)) (i32.load offset=4 (local.get $at))
          (i32.load offset=8 (local.get $at)) (i32.load offset=12 (local.get $at))
          (i32.load offset=16 (local.get $at))))
      (drop (call $write (i32.const 2) (i32.const 28) (i32.const 4)))
      (local.set $at (i32.add (local.get $at) (i32.const 20)))
      (br $next))
    unreachable)
  (export "execute" (func $execute))
  ;; the end
)
