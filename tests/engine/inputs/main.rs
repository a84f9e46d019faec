//! Makes the inputs of the engine's tests. Each line of stdin is a request, and gets one line in answer:
//!
//!     smith SEED FEATURE...   a random module, in hexadecimal; the features are `gc` and `exceptions`
//!     fits HEX FEATURE...     whether the module is valid with only those features: true or false
//!     wast PATH               a script of the spec tests as JSON, with its modules in hexadecimal

mod rework;

use arbitrary::Unstructured;
use std::error::Error;
use wasm_smith::{Config, InstructionKind::*, InstructionKinds};
use wasmparser::{Validator, WasmFeatures};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const IMPORTS: &str = r#"(module
    (import "spectest" "print" (func))
    (import "spectest" "print_i32" (func (param i32)))
    (import "spectest" "print_i64" (func (param i64)))
    (import "spectest" "print_f64_f64" (func (param f64 f64))))"#;

fn hex(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// From SplitMix64. wasm-smith ends a function at a zero, so there is none. It ends a list, such as that of a
/// function's locals, at an even byte, so some seeds give few of those.
fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_add(0x9e3779b97f4a7c15);
        let z = (state ^ state >> 30).wrapping_mul(0xbf58476d1ce4e5b9);
        (z ^ z >> 27).wrapping_mul(0x94d049bb133111eb)
    };
    let oddness = next() >> 62;
    (0..size).map(|_| next()).map(|z| ((z >> 32) as u8).max(1) | u8::from(z >> 62 < oddness)).collect()
}

/// Each module leaves out some kinds of instruction, so that the others meet more often.
fn choose_config(u: &mut Unstructured, gc: bool, exceptions: bool) -> Result<Config> {
    let mut kinds = vec![Variable, Parametric, NumericInt];
    for kind in [Control, Numeric, Vector, Reference, Table, Memory, MemoryInt, Aggregate] {
        if u.ratio(
            match kind {
                Control => 7,
                Vector => 2,
                _ => 6,
            },
            8,
        )? {
            kinds.push(kind);
        }
    }
    Ok(Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        available_imports: Some(wat::parse_str(IMPORTS)?),
        allow_start_export: u.ratio(1, 4)?,
        canonicalize_nans: true,
        disallow_traps: u.arbitrary()?,
        export_everything: true,
        limit_arrays_in_const_exprs: true,
        gc_enabled: gc && u.ratio(3, 4)?,
        exceptions_enabled: exceptions,
        reference_types_enabled: exceptions, // externref needs the collector's heap too
        tail_call_enabled: u.ratio(1, 4)?,
        memory64_enabled: gc && u.ratio(1, 4)?,
        compact_imports_enabled: false,
        relaxed_simd_enabled: false,
        threads_enabled: false,
        wide_arithmetic_enabled: false,
        min_types: 4,
        max_types: 16,
        min_funcs: 8,
        max_funcs: 16,
        max_imports: 3,
        max_instructions: *u.choose(&[20, 50, 150])?,
        min_globals: 2,
        max_globals: 12,
        min_tags: usize::from(exceptions),
        max_tags: 3,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: 4 << 16,
        max_memory64_bytes: 4 << 16,
        memory_max_size_required: true,
        max_data_segments: *u.choose(&[0, 0, 3])?,
        max_tables: 2,
        max_table_elements: 100,
        table_max_size_required: true,
        max_element_segments: *u.choose(&[0, 3])?,
        max_elements: 10,
        ..Config::default()
    })
}

fn smith(request: &str) -> Result<String> {
    let words: Vec<_> = request.split(' ').collect();
    let seed: u64 = words[0].parse()?;
    let (bytes, more) = (noise(seed, 64 << 10), noise(!seed, 32 << 10));
    let mut u = Unstructured::new(&bytes);
    let config = choose_config(&mut u, words.contains(&"gc"), words.contains(&"exceptions"))?;
    // It cannot always meet the minimums. An empty answer says so.
    let Ok(mut module) = wasm_smith::Module::new(config, &mut u) else { return Ok(String::new()) };
    let fuel = module.ensure_termination(1000)?;
    Ok(hex(&rework::rework(&module.to_bytes(), fuel, &mut Unstructured::new(&more))?))
}

fn fits(request: &str) -> Result<bool> {
    let words: Vec<_> = request.split(' ').collect();
    let byte = |at| u8::from_str_radix(&words[0][at..at + 2], 16);
    let wasm = (0..words[0].len()).step_by(2).map(byte).collect::<std::result::Result<Vec<_>, _>>()?;
    let mut features = WasmFeatures::WASM3;
    features.set(WasmFeatures::GC | WasmFeatures::FUNCTION_REFERENCES, words.contains(&"gc"));
    features.set(WasmFeatures::EXCEPTIONS | WasmFeatures::GC_TYPES, words.contains(&"exceptions"));
    Ok(Validator::new_with_features(features).validate_all(&wasm).is_ok())
}

fn wast(path: &str) -> Result<String> {
    let text = std::fs::read_to_string(path)?;
    let mut lexer = wast::lexer::Lexer::new(&text);
    lexer.allow_confusing_unicode(true);
    let buffer = wast::parser::ParseBuffer::new_with_lexer(lexer)?;
    let script = json_from_wast::Wast::from_ast(path, &text, wast::parser::parse(&buffer)?)?;
    let mut json = serde_json::to_value(&script)?;
    json["files"] = script.wasms.iter().map(|(name, bytes)| (name.as_str(), hex(bytes))).collect();
    Ok(json.to_string())
}

fn main() -> Result<()> {
    for line in std::io::stdin().lines() {
        match line?.split_once(' ') {
            Some(("smith", request)) => println!("{}", smith(request)?),
            Some(("fits", request)) => println!("{}", fits(request)?),
            Some(("wast", path)) => println!("{}", wast(path)?),
            _ => return Err("unknown request".into()),
        }
    }
    Ok(())
}
