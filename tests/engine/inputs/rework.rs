//! Turns a module of wasm-smith's towards what the patches change. Its functions keep few values alive, and seldom
//! reach memory in bounds. So each gets more locals than there are registers, and probes between its instructions
//! that mix those locals with memory, or make and cast objects. Branches get hints, and the fuel is exported.

use crate::Result;
use arbitrary::Unstructured;
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::*;
use wasmparser::{CompositeInnerType, FunctionBody, Operator, Parser, Payload, Validator, WasmFeatures};

fn in_first_memory(offset: u64) -> MemArg {
    MemArg { offset, align: 0, target: MemArgTarget::Memory(0), ordering: None }
}

struct Body<'a, 'b> {
    code: Function,
    hints: Vec<BranchHint>,
    locals: std::ops::RangeInclusive<u32>, // the probes' own
    objects: std::ops::RangeInclusive<u32>,
    u: &'a mut Unstructured<'b>,
}

/// A type whose objects can be made of zeros and nulls.
struct Shape {
    index: u32,
    is_array: bool,
}

fn shapes_of(types: wasmparser::types::TypesRef) -> Vec<Shape> {
    let has_default = |field: &wasmparser::FieldType| field.element_type.unpack().is_defaultable();
    let shape = |index| match &types[types.core_type_at_in_module(index)].composite_type.inner {
        CompositeInnerType::Array(ty) if has_default(&ty.0) => Some(Shape { index, is_array: true }),
        CompositeInnerType::Struct(ty) if ty.fields.iter().all(has_default) => {
            Some(Shape { index, is_array: false })
        }
        _ => None,
    };
    (0..types.core_type_count_in_module()).filter_map(shape).collect()
}

impl Body<'_, '_> {
    fn local(&mut self) -> Result<u32> {
        Ok(self.u.int_in_range(self.locals.clone())?)
    }

    /// For the branch that comes next.
    fn hint(&mut self) -> Result<()> {
        if let Some(way) = *self.u.choose(&[None, Some(0), Some(1)])? {
            self.hints
                .push(BranchHint { branch_func_offset: self.code.byte_len() as u32, branch_hint_value: way });
        }
        Ok(())
    }

    /// Leaves the stack as it was, and stays in the first page.
    fn probe_memory(&mut self) -> Result<()> {
        let (a, b, c) = (self.local()?, self.local()?, self.local()?);
        let at = in_first_memory(self.u.int_in_range(0..=0x7000)?);
        let is_guarded = self.u.ratio(1, 3)?;
        if is_guarded {
            self.code
                .instructions()
                .block(BlockType::Empty)
                .local_get(c)
                .i32_wrap_i64()
                .i32_const(16)
                .i32_and();
            self.hint()?;
            self.code.instructions().br_if(0);
        }
        let mut code = self.code.instructions();
        code.local_get(a).i32_wrap_i64().i32_const(0xfff).i32_and();
        code.i32_const(self.u.int_in_range(0..=3)?).i32_shl();
        match self.u.int_in_range(0..=2)? {
            0 => code.local_get(b).local_get(c).i64_xor().i64_store(at),
            1 => code.i64_load(at).local_get(b).i64_add().local_set(b),
            _ => code.i64_load32_s(at).local_get(b).i64_sub().local_set(c),
        };
        if is_guarded {
            code.end();
        }
        Ok(())
    }

    /// A cast is mostly made only where a test has shown that it will pass.
    fn probe_objects(&mut self, shapes: &[Shape]) -> Result<()> {
        let (object, number) = (self.u.int_in_range(self.objects.clone())?, self.local()?);
        let shape = self.u.choose(shapes)?;
        let ty = HeapType::Concrete(shape.index);
        let mut code = self.code.instructions();
        match self.u.int_in_range(0..=40)? {
            0 => code.local_get(object).ref_cast_non_null(ty).drop(),
            1..5 => code.local_get(number).i32_wrap_i64().ref_i31().local_set(object),
            5..20 if shape.is_array => {
                code.local_get(number).i32_wrap_i64().i32_const(0x3ff).i32_and();
                code.array_new_default(shape.index).local_set(object)
            }
            5..20 => code.struct_new_default(shape.index).local_set(object),
            _ => {
                code.local_get(object).ref_test_non_null(ty).if_(BlockType::Empty);
                code.local_get(object).ref_cast_non_null(ty);
                if shape.is_array {
                    code.array_len()
                } else {
                    code.ref_is_null()
                };
                code.i64_extend_i32_u().local_get(number).i64_sub().local_set(number).end()
            }
        };
        Ok(())
    }
}

fn rework_body(
    old: &FunctionBody,
    parameters: usize,
    has_page: bool,
    shapes: &[Shape],
    u: &mut Unstructured,
) -> Result<(Function, Vec<BranchHint>)> {
    let mut locals = vec![];
    for group in old.get_locals_reader()? {
        let (count, ty) = group?;
        locals.push((count, RoundtripReencoder.val_type(ty)?));
    }
    let first = parameters as u32 + locals.iter().map(|group| group.0).sum::<u32>();
    let count = u.int_in_range(1..=24)?;
    locals.push((count, ValType::I64));
    if !shapes.is_empty() {
        locals.push((3, ValType::Ref(RefType::ANYREF)));
    }
    let objects = first + count..=first + count + 2;
    let is_probed = has_page && u.ratio(3, 4)?;
    let mut body =
        Body { code: Function::new(locals), hints: vec![], locals: first..=first + count - 1, objects, u };
    for local in body.locals.clone().filter(|_| is_probed) {
        let at = in_first_memory(u64::from(local) * 8);
        body.code.instructions().i32_const(0).i64_load(at).local_set(local);
    }
    for operator in old.get_operators_reader()? {
        let operator = operator?;
        if is_probed && body.u.ratio(1, 4)? {
            body.probe_memory()?;
        }
        if !shapes.is_empty() && body.u.ratio(1, 6)? {
            body.probe_objects(shapes)?;
        }
        if matches!(operator, Operator::If { .. } | Operator::BrIf { .. }) {
            body.hint()?;
        }
        body.code.instruction(&RoundtripReencoder.instruction(operator)?);
    }
    Ok((body.code, body.hints))
}

pub fn rework(wasm: &[u8], fuel: u32, u: &mut Unstructured) -> Result<Vec<u8>> {
    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(wasm)?;
    let types = types.as_ref();
    let has_page = types.memory_at(0).initial > 0 && !types.memory_at(0).memory64;
    let (mut module, mut code, mut hints) = (Module::new(), CodeSection::new(), BranchHints::new());
    let shapes = shapes_of(types);
    let mut function = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::ExportSection(old) => {
                let mut exports = ExportSection::new();
                RoundtripReencoder.parse_export_section(&mut exports, old)?;
                module.section(exports.export("(fuel)", ExportKind::Global, fuel));
            }
            Payload::CodeSectionStart { count, .. } => function = types.function_count() - count,
            Payload::CodeSectionEntry(old) => {
                let parameters = types[types.core_function_at(function)].unwrap_func().params().len();
                let (body, its_hints) = rework_body(&old, parameters, has_page, &shapes, u)?;
                code.function(&body);
                hints.function_hints(function, its_hints);
                function += 1;
                if function == types.function_count() {
                    module.section(&hints).section(&code);
                }
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    module.section(&RawSection { id, data: &wasm[range.start as usize..range.end as usize] });
                }
            }
        }
    }
    Ok(module.finish())
}
