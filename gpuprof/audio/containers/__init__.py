"""Files that hold many recordings: tar, zip and Parquet."""
