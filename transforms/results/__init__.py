"""The folder of Parquet results: writing, reading and compacting it."""
