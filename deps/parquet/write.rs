//! Writes a file. The library encodes every column but the categorical ones.
//!
//! Parquet keeps the categories of a column, and their order, only as its dictionary page. The library would make
//! that page anew from the values as they come, and so reorder an ordered categorical and drop its unused
//! categories. So the two pages of such a column are put together here, without compression.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32DictionaryArray};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowWriter, compute_leaves};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::columns::{Column, bytes_of, from_python};
use crate::{Fallible, guarded};

/// One bit-packed run of Parquet's hybrid encoding: a varint that counts groups of eight numbers, then the groups.
fn packed_run(numbers: impl Iterator<Item = i32>, width: usize) -> Vec<u8> {
    let mut bits = BooleanBufferBuilder::new(0);
    numbers.for_each(|number| bits.append_packed_range(0..width, &number.to_le_bytes()));
    let groups = bits.len().div_ceil(8 * width);
    bits.resize(groups * 8 * width);
    let (mut run, mut header) = (Vec::new(), groups << 1 | 1);
    while header >= 0x80 {
        run.push(header as u8 | 0x80);
        header >>= 7;
    }
    run.push(header as u8);
    run.extend(bits.as_slice());
    run
}

fn append_with_length(page: &mut Vec<u8>, content: &[u8]) {
    page.extend((content.len() as u32).to_le_bytes());
    page.extend(content);
}

fn dictionary_page(categories: &ArrayRef) -> Page {
    let mut page = Vec::new();
    for at in 0..categories.len() {
        match categories.as_string_opt::<i32>() {
            Some(texts) => append_with_length(&mut page, texts.value(at).as_bytes()),
            None => append_with_length(&mut page, categories.as_binary::<i32>().value(at)),
        }
    }
    Page::DictionaryPage {
        buf: page.into(),
        num_values: categories.len() as u32,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    }
}

fn page_of_codes(column: &Int32DictionaryArray) -> Page {
    let width = column.values().len().max(2).next_power_of_two().ilog2();
    let mut page = Vec::new();
    append_with_length(&mut page, &packed_run(column.keys().iter().map(|code| code.is_some().into()), 1));
    page.push(width as u8);
    page.extend(packed_run(column.keys().iter().flatten(), width as usize));
    Page::DataPage {
        buf: page.into(),
        num_values: column.len() as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    }
}

fn categorical_chunk(column: &Int32DictionaryArray, leaf: ColumnDescPtr) -> Fallible<(Bytes, ColumnCloseResult)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut last_page = 0;
    for page in [dictionary_page(column.values()), page_of_codes(column)] {
        let size = page.buffer().len();
        last_page = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, size))?.offset;
    }
    let chunk = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(leaf)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(column.len() as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(last_page as i64)
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(chunk.len() as i64)
        .build()?;
    let summary = ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: column.len() as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((chunk, summary))
}

fn encode(schema: Arc<Schema>, arrays: &[ArrayRef], options: WriterProperties, group_rows: usize) -> Fallible<Vec<u8>> {
    let (mut file, factory) = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(options))?.into_serialized_writer()?;
    let leaves = file.schema_descr().columns().to_vec();
    let rows = arrays.first().map_or(0, |array| array.len());
    for (number, start) in (0..rows).step_by(group_rows).enumerate() {
        let mut writers = factory.create_column_writers(number)?.into_iter().zip(&leaves);
        let mut group = file.next_row_group()?;
        for (field, array) in schema.fields().iter().zip(arrays) {
            let array = array.slice(start, group_rows.min(rows - start));
            for (values, (mut writer, leaf)) in compute_leaves(field, &array)?.iter().zip(&mut writers) {
                if let Some(categorical) = array.as_dictionary_opt() {
                    let (chunk, summary) = categorical_chunk(categorical, leaf.clone())?;
                    group.append_column(&chunk, summary)?;
                } else {
                    writer.write(values)?;
                    writer.close()?.append_to_row_group(&mut group)?;
                }
            }
        }
        group.close()?;
    }
    Ok(file.into_inner()?)
}

/// Returns the file. `compression` is in the library's notation, such as `snappy` or `zstd(3)`.
#[pyfunction]
pub fn write<'py>(
    py: Python<'py>,
    columns: Vec<Column<'py>>,
    metadata: BTreeMap<String, String>,
    compression: &str,
    group_rows: usize,
) -> PyResult<Bound<'py, PyBytes>> {
    guarded("write the Parquet file", || {
        let (fields, arrays): (Vec<Field>, Vec<ArrayRef>) = columns.iter().map(from_python).collect::<Fallible<_>>()?;
        let pairs = metadata.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let options = WriterProperties::builder()
            .set_compression(compression.parse()?)
            .set_key_value_metadata(Some(pairs.collect()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        let schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        Ok(bytes_of(py, &encode(schema, &arrays, options, group_rows)?)?)
    })
}
