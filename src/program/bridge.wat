;; The imports of a Yuyan program. The C API moves an array one element at a time and cannot be interrupted,
;; so this module checks and copies values, and hands the host plain numbers and bytes. See yuyan.c.
(module
  (type $bytes (array (mut i8)))
  (type $tuple (array (mut eqref)))
  (type $big (struct (field i64)))
  (type $float (struct (field f64)))
  ;; Stands in for the first element of a tuple that $check has reached.
  (type $mark (struct (field $tuple (ref $tuple)) (field $first eqref) (field $height (mut i32))
                      (field $next (ref null $mark))))

  ;; Kinds of value: 0 unit, 1 integer, 2 float, 3 bytes, 4 tuple.
  (import "host" "value" (func $host_value (param $kind i32) (param $number i64)))
  (import "host" "put" (func $host_put (param $size i32)))
  (import "host" "lookup" (func $host_lookup (result i32)))
  (import "host" "invoke" (func $host_invoke))
  (import "host" "next" (func $host_next (result i32)))
  (import "host" "get" (func $host_get (param $size i32)))
  (import "host" "too_deep" (func $host_too_deep))
  (import "host" "too_large" (func $host_too_large))
  (import "host" "uncaught" (func $host_uncaught))
  (import "host" "check" (func $host_check))

  ;; The window through which bytes pass.
  (memory (export "memory") 1 1)
  (global $marks (mut (ref null $mark)) (ref.null $mark))

  ;; Fails as the reference does on a value that cannot cross, and returns how many levels lie below it.
  (func $check (param $value eqref) (param $depth i32) (result i32)
    (if (i32.gt_u (local.get $depth) (i32.const 256)) (then (call $host_too_deep)))
    (if (i32.or (ref.is_null (local.get $value)) (ref.test (ref i31) (local.get $value)))
      (then (return (i32.const 0))))
    (if (ref.test (ref $bytes) (local.get $value))
      (then
        (if (i32.gt_u (array.len (ref.cast (ref $bytes) (local.get $value))) (i32.const 134217728))
          (then (call $host_too_large)))
        (return (i32.const 0))))
    (if (ref.test (ref $tuple) (local.get $value))
      (then (return_call $check_tuple (ref.cast (ref $tuple) (local.get $value)) (local.get $depth))))
    (if (i32.or (ref.test (ref $big) (local.get $value)) (ref.test (ref $float) (local.get $value)))
      (then (return (i32.const 0))))
    unreachable)

  ;; A tuple is walked once, however often it is referred to. Until that walk ends it counts as too high,
  ;; which stops a cycle.
  (func $check_tuple (param $tuple (ref $tuple)) (param $depth i32) (result i32)
    (local $element eqref) (local $mark (ref $mark)) (local $i i32) (local $height i32) (local $below i32)
    (if (i32.eqz (array.len (local.get $tuple))) (then (return (i32.const 0))))
    (local.set $element (array.get $tuple (local.get $tuple) (i32.const 0)))
    (if (ref.test (ref $mark) (local.get $element))
      (then
        (local.set $height (struct.get $mark $height (ref.cast (ref $mark) (local.get $element))))
        (if (i32.gt_u (i32.add (local.get $depth) (local.get $height)) (i32.const 256))
          (then (call $host_too_deep)))
        (return (local.get $height))))
    (local.set $mark (struct.new $mark (local.get $tuple) (local.get $element) (i32.const 257) (global.get $marks)))
    (global.set $marks (local.get $mark))
    (array.set $tuple (local.get $tuple) (i32.const 0) (local.get $mark))
    (loop $each
      (local.set $below (call $check (local.get $element) (i32.add (local.get $depth) (i32.const 1))))
      (if (i32.ge_u (local.get $below) (local.get $height))
        (then (local.set $height (i32.add (local.get $below) (i32.const 1)))))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (if (i32.lt_u (local.get $i) (array.len (local.get $tuple)))
        (then
          (local.set $element (array.get $tuple (local.get $tuple) (local.get $i)))
          (br $each))))
    (struct.set $mark $height (local.get $mark) (local.get $height))
    (local.get $height))

  ;; A failed check ends the run, so the marks are taken out only after one that passed.
  (func $check_whole (param $value eqref) (local $mark (ref $mark))
    (drop (call $check (local.get $value) (i32.const 0)))
    (block $done
      (loop $each
        (local.set $mark (br_on_null $done (global.get $marks)))
        (array.set $tuple (struct.get $mark $tuple (local.get $mark)) (i32.const 0)
                          (struct.get $mark $first (local.get $mark)))
        (global.set $marks (struct.get $mark $next (local.get $mark)))
        (br $each))))

  ;; How much of `bytes` from `start` on fits the window.
  (func $part (param $bytes (ref $bytes)) (param $start i32) (result i32) (local $left i32)
    (local.set $left (i32.sub (array.len (local.get $bytes)) (local.get $start)))
    (select (local.get $left) (i32.const 65536) (i32.lt_u (local.get $left) (i32.const 65536))))

  (func $send_bytes (param $bytes (ref $bytes)) (local $start i32) (local $size i32) (local $i i32)
    (call $host_value (i32.const 3) (i64.extend_i32_u (array.len (local.get $bytes))))
    (loop $parts
      (local.set $size (call $part (local.get $bytes) (local.get $start)))
      (if (i32.eqz (local.get $size)) (then (return)))
      (local.set $i (i32.const 0))
      (loop $each
        (i32.store8 (local.get $i) (array.get_u $bytes (local.get $bytes) (i32.add (local.get $start) (local.get $i))))
        (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $size))))
      (call $host_put (local.get $size))
      (local.set $start (i32.add (local.get $start) (local.get $size)))
      (br $parts)))

  ;; No primitive takes a tuple, so the host is only told that there is one.
  (func $send (param $value eqref)
    (if (ref.test (ref $bytes) (local.get $value))
      (then (return_call $send_bytes (ref.cast (ref $bytes) (local.get $value)))))
    (if (ref.test (ref i31) (local.get $value))
      (then (return_call $host_value (i32.const 1)
                                     (i64.extend_i32_s (i31.get_s (ref.cast (ref i31) (local.get $value)))))))
    (if (ref.test (ref $big) (local.get $value))
      (then (return_call $host_value (i32.const 1) (struct.get $big 0 (ref.cast (ref $big) (local.get $value))))))
    (if (ref.test (ref $float) (local.get $value))
      (then (return_call $host_value (i32.const 2)
              (i64.reinterpret_f64 (struct.get $float 0 (ref.cast (ref $float) (local.get $value)))))))
    (call $host_value (select (i32.const 0) (i32.const 4) (ref.is_null (local.get $value))) (i64.const 0)))

  (func $receive_bytes (param $length i32) (result eqref)
    (local $bytes (ref $bytes)) (local $start i32) (local $size i32) (local $i i32)
    (local.set $bytes (array.new_default $bytes (local.get $length)))
    (loop $parts
      (local.set $size (call $part (local.get $bytes) (local.get $start)))
      (if (i32.eqz (local.get $size)) (then (return (local.get $bytes))))
      (call $host_get (local.get $size))
      (local.set $i (i32.const 0))
      (loop $each
        (array.set $bytes (local.get $bytes) (i32.add (local.get $start) (local.get $i)) (i32.load8_u (local.get $i)))
        (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $size))))
      (local.set $start (i32.add (local.get $start) (local.get $size)))
      (br $parts))
    unreachable)

  (func $receive_tuple (param $length i32) (result eqref) (local $tuple (ref $tuple)) (local $i i32)
    (local.set $tuple (array.new_default $tuple (local.get $length)))
    (loop $each
      (if (i32.lt_u (local.get $i) (local.get $length))
        (then
          (array.set $tuple (local.get $tuple) (local.get $i) (call $receive))
          (local.set $i (i32.add (local.get $i) (i32.const 1)))
          (br $each))))
    (local.get $tuple))

  ;; The host returns the kind of the result's next value, and leaves its number or length in the window.
  (func $receive (result eqref) (local $kind i32) (local $number i64)
    (local.set $kind (call $host_next))
    (local.set $number (i64.load (i32.const 0)))
    (block $tuple
      (block $bytes
        (block $float
          (block $integer
            (block $unit (br_table $unit $integer $float $bytes $tuple (local.get $kind)))
            (return (ref.null eq)))
          (if (i64.lt_u (i64.add (local.get $number) (i64.const 0x40000000)) (i64.const 0x80000000))
            (then (return (ref.i31 (i32.wrap_i64 (local.get $number))))))
          (return (struct.new $big (local.get $number))))
        (return (struct.new $float (f64.reinterpret_i64 (local.get $number)))))
      (return_call $receive_bytes (i32.wrap_i64 (local.get $number))))
    (return_call $receive_tuple (i32.wrap_i64 (local.get $number))))

  ;; Only the arguments that the primitive reads are copied.
  (func (export "call") (param $name eqref) (param $arguments eqref) (result eqref)
    (local $wanted i32) (local $tuple (ref $tuple)) (local $i i32)
    (call $send (local.get $name))
    (local.set $wanted (call $host_lookup))
    (call $check_whole (local.get $arguments))
    (if (ref.test (ref $tuple) (local.get $arguments))
      (then
        (local.set $tuple (ref.cast (ref $tuple) (local.get $arguments)))
        (loop $each
          (if (i32.and (i32.lt_u (local.get $i) (local.get $wanted))
                       (i32.lt_u (local.get $i) (array.len (local.get $tuple))))
            (then
              (call $send (array.get $tuple (local.get $tuple) (local.get $i)))
              (local.set $i (i32.add (local.get $i) (i32.const 1)))
              (br $each))))))
    (call $host_invoke)
    (call $receive))

  (func (export "fail") (param $value eqref)
    (call $check_whole (local.get $value))
    (call $send (local.get $value))
    (call $host_uncaught))

  (export "check" (func $host_check)))
