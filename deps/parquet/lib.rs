//! The extension module `_isolet_analysis._parquet`: reads and writes Parquet files as columns of plain buffers.
//!
//! It knows nothing of pandas. `guest/analysis/lib/_isolet_analysis/parquet.py` makes tables of the columns.
#![feature(alloc_error_hook)]

mod columns;
mod read;
mod write;

use std::alloc::Layout;
use std::panic::{self, AssertUnwindSafe};

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Does `work`, and turns each way in which it can fail into a Python exception. The library panics on some
/// damaged files, and on others asks for as much memory as a damaged length says.
fn guarded<T>(action: &str, work: impl FnOnce() -> Fallible<T>) -> PyResult<T> {
    let reason = match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => match error.downcast::<PyErr>() {
            Ok(raised) => return Err(*raised),
            Err(error) => error.to_string(),
        },
        Err(payload) => {
            if let Some(layout) = payload.downcast_ref::<Layout>() {
                let size = layout.size();
                return Err(PyMemoryError::new_err(format!("cannot {action}: no room for {size} bytes")));
            }
            let text = payload.downcast_ref::<String>().map(String::as_str);
            text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown error").to_owned()
        }
    };
    Err(PyValueError::new_err(format!("cannot {action}: {reason}")))
}

#[pymodule]
fn _parquet(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // This module has its own copy of the standard library, so no other sees these hooks.
    panic::set_hook(Box::new(|_| {}));
    std::alloc::set_alloc_error_hook(|layout| panic::panic_any(layout));
    module.add_class::<read::File>()?;
    module.add_function(wrap_pyfunction!(write::write, module)?)
}
