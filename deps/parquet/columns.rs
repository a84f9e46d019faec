//! Converts between Arrow's arrays and the form that Python sees, which `_isolet_analysis/columns.py` describes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, ToByteSlice};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::Fallible;

/// Python gives an object with these attributes, and gets a dict with these keys.
#[derive(FromPyObject, IntoPyObject)]
pub struct Column<'py> {
    name: String,
    kind: String,
    length: usize,
    valid: Option<Bound<'py, PyBytes>>,
    data: Bound<'py, PyAny>,
    children: Vec<Column<'py>>,
    metadata: BTreeMap<String, String>,
}

/// Unlike `PyBytes::new`, this raises `MemoryError` when there is no room.
pub fn bytes_of<'py>(py: Python<'py>, content: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, content.len(), |room| Ok(room.copy_from_slice(content)))
}

fn unpack_bits<'py>(py: Python<'py>, bits: &BooleanBuffer) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bits.len(), |room| Ok(bits.set_indices().for_each(|at| room[at] = 1)))
}

fn pack_bits(flags: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |at| flags[at] != 0)
}

/// Equal strings share one object, which for most columns saves most of the memory.
fn list_strings<'py, 'a>(
    py: Python<'py>,
    strings: impl Iterator<Item = Option<&'a [u8]>>,
    is_text: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let list = PyList::empty(py);
    let mut seen: HashMap<&[u8], Bound<'py, PyAny>> = HashMap::new();
    for string in strings {
        let Some(string) = string else {
            list.append(py.None())?;
            continue;
        };
        match seen.get(string) {
            Some(object) => list.append(object)?,
            None => {
                let object = match is_text {
                    true => PyString::from_bytes(py, string)?.into_any(),
                    false => bytes_of(py, string)?.into_any(),
                };
                list.append(&object)?;
                seen.insert(string, object);
            }
        }
    }
    Ok(list.into_any())
}

pub fn to_python<'py>(py: Python<'py>, field: &Field, array: &dyn Array) -> Fallible<Column<'py>> {
    let mut kind = array.data_type().to_string();
    let mut children = Vec::new();
    let data = match array.data_type() {
        DataType::Null => py.None().into_bound(py),
        DataType::Boolean => unpack_bits(py, array.as_boolean().values())?.into_any(),
        DataType::Utf8 => list_strings(py, array.as_string::<i32>().iter().map(|text| text.map(str::as_bytes)), true)?,
        DataType::Binary => list_strings(py, array.as_binary::<i32>().iter(), false)?,
        DataType::FixedSizeBinary(_) => list_strings(py, array.as_fixed_size_binary().iter(), false)?,
        DataType::List(item) => {
            kind = "List".into();
            children.push(to_python(py, item, array.as_list::<i32>().values())?);
            bytes_of(py, array.as_list::<i32>().value_offsets().to_byte_slice())?.into_any()
        }
        DataType::Map(entries, _) => {
            kind = "Map".into();
            children.push(to_python(py, entries, array.as_map().entries())?);
            bytes_of(py, array.as_map().value_offsets().to_byte_slice())?.into_any()
        }
        DataType::Struct(members) => {
            kind = "Struct".into();
            for (member, values) in members.iter().zip(array.as_struct().columns()) {
                children.push(to_python(py, member, values)?);
            }
            py.None().into_bound(py)
        }
        DataType::Dictionary(_, _) => {
            let dictionary = array.as_dictionary::<Int32Type>();
            kind = if field.dict_is_ordered() == Some(true) { "OrderedDictionary" } else { "Dictionary" }.into();
            children.push(to_python(py, field, dictionary.values())?);
            bytes_of(py, dictionary.keys().values().inner())?.into_any()
        }
        other => {
            let width = other.primitive_width().ok_or_else(|| format!("the type {other} is not supported"))?;
            let data = array.to_data();
            bytes_of(py, &data.buffers()[0][data.offset() * width..][..data.len() * width])?.into_any()
        }
    };
    Ok(Column {
        name: field.name().clone(),
        kind,
        length: array.len(),
        valid: array.nulls().map(|nulls| unpack_bits(py, nulls.inner())).transpose()?,
        data,
        children,
        metadata: field.metadata().clone().into(),
    })
}

/// Returns the offsets and the content.
fn join_strings(strings: &Bound<'_, PyAny>, is_text: bool) -> PyResult<Vec<Buffer>> {
    let mut joined = BinaryBuilder::new();
    for string in strings.try_iter()? {
        let string = string?;
        if string.is_none() {
            joined.append_null();
        } else if is_text {
            joined.append_value(string.cast::<PyString>()?.to_str()?);
        } else {
            joined.append_value(string.cast::<PyBytes>()?.as_bytes());
        }
    }
    let (offsets, content, _) = joined.finish().into_parts();
    Ok(vec![offsets.into_inner().into_inner(), content])
}

pub fn from_python(column: &Column<'_>) -> Fallible<(Field, ArrayRef)> {
    let (mut fields, mut children) = (Vec::new(), Vec::new());
    for child in &column.children {
        let (field, array) = from_python(child)?;
        fields.push(field);
        children.push(array.into_data());
    }
    let kind = match column.kind.as_str() {
        "List" => DataType::List(Arc::new(fields.remove(0))),
        "Struct" => DataType::Struct(fields.into()),
        "Dictionary" | "OrderedDictionary" => {
            DataType::Dictionary(Box::new(DataType::Int32), Box::new(fields[0].data_type().clone()))
        }
        other => other.parse()?,
    };
    let content = || column.data.cast::<PyBytes>().map(|data| data.as_bytes()).map_err(PyErr::from);
    let buffers = match kind {
        DataType::Null | DataType::Struct(_) => vec![],
        DataType::Utf8 | DataType::Binary => join_strings(&column.data, kind == DataType::Utf8)?,
        DataType::Boolean => vec![pack_bits(content()?).into_inner()],
        _ => vec![Buffer::from_slice_ref(content()?)],
    };
    let data = ArrayData::builder(kind.clone())
        .len(column.length)
        .nulls(column.valid.as_ref().map(|valid| NullBuffer::new(pack_bits(valid.as_bytes()))))
        .buffers(buffers)
        .child_data(children)
        .build()?;
    let field = Field::new(&column.name, kind, true)
        .with_dict_is_ordered(column.kind == "OrderedDictionary")
        .with_metadata(column.metadata.clone());
    Ok((field, make_array(data)))
}
