// Package parquet reads and writes Parquet files of flat columns.
package parquet

// Magic starts and ends a file.
const Magic = "PAR1"
