//! Reads a file one column at a time, so that little but the finished table has to fit in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, new_empty_array};
use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::columns::{Column, to_python};
use crate::{Fallible, guarded};

const BATCH_ROWS: usize = 1 << 16;

/// Arrow has several layouts for one type, and a file may name any. This picks the one that `to_python` knows.
fn plain_type(kind: &DataType, finest: TimeUnit) -> DataType {
    use DataType::*;
    match kind {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView => Binary,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Timestamp(TimeUnit::Nanosecond, zone) => Timestamp(finest, zone.clone()),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            List(plain_field(item, finest))
        }
        Map(entries, is_sorted) => Map(plain_field(entries, finest), *is_sorted),
        Struct(members) => Struct(members.iter().map(|member| plain_field(member, finest)).collect()),
        // As in pyarrow, only strings stay in a dictionary.
        Dictionary(_, values) => match plain_type(values, finest) {
            strings @ (Utf8 | Binary) => Dictionary(Box::new(Int32), Box::new(strings)),
            other => other,
        },
        other => other.clone(),
    }
}

fn plain_field(field: &FieldRef, finest: TimeUnit) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(plain_type(field.data_type(), finest)))
}

fn with_plain_types(footer: &ArrowReaderMetadata, finest: TimeUnit) -> Fallible<ArrowReaderMetadata> {
    let fields: Fields = footer.schema().fields().iter().map(|field| plain_field(field, finest)).collect();
    if &fields == footer.schema().fields() {
        return Ok(footer.clone());
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    Ok(ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?)
}

#[pyclass(frozen)]
pub struct File {
    content: Bytes,
    footer: ArrowReaderMetadata,
    #[pyo3(get)]
    names: Vec<String>,
    #[pyo3(get)]
    rows: i64,
    #[pyo3(get)]
    metadata: BTreeMap<String, String>,
    /// The positions of the columns that hold INT96, the old form of timestamp.
    #[pyo3(get)]
    int96: Vec<usize>,
}

#[pymethods]
impl File {
    #[new]
    fn new(content: PyBackedBytes) -> PyResult<Self> {
        guarded("read the Parquet file", || {
            let content = Bytes::from_owner(content);
            let footer = ArrowReaderMetadata::load(&content, ArrowReaderOptions::new())?;
            let leaves = footer.parquet_schema();
            Ok(File {
                content,
                names: footer.schema().fields().iter().map(|field| field.name().clone()).collect(),
                rows: footer.metadata().row_groups().iter().map(|group| group.num_rows()).sum(),
                metadata: footer.schema().metadata().clone().into(),
                int96: (0..leaves.num_columns())
                    .filter(|leaf| leaves.column(*leaf).physical_type() == Type::INT96)
                    .map(|leaf| leaves.get_column_root_idx(leaf))
                    .collect(),
                footer: with_plain_types(&footer, TimeUnit::Nanosecond)?,
            })
        })
    }

    /// Returns the column in one or more pieces. `microseconds` is only for a column of INT96.
    fn read<'py>(&self, py: Python<'py>, position: usize, microseconds: bool) -> PyResult<Vec<Column<'py>>> {
        let name = self.names.get(position).map_or("", String::as_str);
        guarded(&format!("read the Parquet column '{name}'"), || {
            let footer = match microseconds {
                true => with_plain_types(&self.footer, TimeUnit::Microsecond)?,
                false => self.footer.clone(),
            };
            let field = footer.schema().field(position);
            let mut pieces = Vec::new();
            // A batch that spanned two row groups would lose the order of its dictionary.
            for (number, group) in footer.metadata().row_groups().iter().enumerate() {
                let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self.content.clone(), footer.clone())
                    .with_projection(ProjectionMask::roots(footer.parquet_schema(), [position]))
                    .with_row_groups(vec![number])
                    .with_batch_size(BATCH_ROWS)
                    .build()?;
                let mut rows = 0;
                for batch in batches {
                    let array = batch?.column(0).clone();
                    array.to_data().validate_full()?;
                    rows += array.len() as i64;
                    pieces.push(to_python(py, field, &array)?);
                }
                if rows != group.num_rows() {
                    return Err(format!("found {rows} rows where the footer says {}", group.num_rows()).into());
                }
            }
            if pieces.is_empty() {
                pieces.push(to_python(py, field, &new_empty_array(field.data_type()))?);
            }
            Ok(pieces)
        })
    }
}
