;; Short-lived garbage: builds a linked list of 1,000 structs and adds it up, 15,000 times.
(module
  (type $link (struct (field $item i32) (field $next (ref null $link))))

  (func $build (param $length i32) (result (ref null $link)) (local $list (ref null $link))
    (loop $each
      (local.set $list (struct.new $link (local.get $length) (local.get $list)))
      (br_if $each (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))
    (local.get $list))

  (func $sum (param $list (ref null $link)) (result i32) (local $sum i32)
    (loop $each
      (local.set $sum (i32.add (local.get $sum) (struct.get $link $item (local.get $list))))
      (br_if $each (i32.eqz (ref.is_null (local.tee $list (struct.get $link $next (local.get $list)))))))
    (local.get $sum))

  (func (export "_start") (local $done i32)
    (loop $lists
      (if (i32.ne (call $sum (call $build (i32.const 1000))) (i32.const 500500)) (then unreachable))
      (br_if $lists (i32.lt_u (local.tee $done (i32.add (local.get $done) (i32.const 1))) (i32.const 15000))))))
