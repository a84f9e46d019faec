;; The binary-trees benchmark, with values as Yuyan has them: a node is a tuple, and every read is cast.
;; Of its 14.7 million nodes, one tree of depth 16 stays alive throughout.
(module
  (type $tuple (array (mut eqref)))

  (func $build (param $depth i32) (result eqref)
    (if (result eqref) (local.get $depth)
      (then (array.new_fixed $tuple 2 (call $build (i32.sub (local.get $depth) (i32.const 1)))
                                      (call $build (i32.sub (local.get $depth) (i32.const 1)))))
      (else (array.new_fixed $tuple 2 (ref.null eq) (ref.null eq)))))

  (func $count (param $tree eqref) (result i32) (local $node (ref $tuple))
    (local.set $node (ref.cast (ref $tuple) (local.get $tree)))
    (if (result i32) (ref.is_null (array.get $tuple (local.get $node) (i32.const 0)))
      (then (i32.const 1))
      (else (i32.add (i32.const 1)
                     (i32.add (call $count (array.get $tuple (local.get $node) (i32.const 0)))
                              (call $count (array.get $tuple (local.get $node) (i32.const 1))))))))

  (func (export "_start") (local $kept eqref) (local $depth i32) (local $left i32) (local $nodes i32)
    (local.set $kept (call $build (i32.const 16)))
    (local.set $depth (i32.const 4))
    (loop $depths
      (local.set $left (i32.shr_u (i32.const 0x100000) (local.get $depth)))
      (loop $trees
        (local.set $nodes (i32.add (local.get $nodes) (call $count (call $build (local.get $depth)))))
        (br_if $trees (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
      (br_if $depths (i32.le_u (local.tee $depth (i32.add (local.get $depth) (i32.const 2))) (i32.const 16))))
    (if (i32.ne (i32.add (local.get $nodes) (call $count (local.get $kept))) (i32.const 14723759))
      (then unreachable))))
